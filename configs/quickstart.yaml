# PDALN† from news to gaming chat, on the built-in sample, in about a minute.
extends: pdaln
encoder: sentence-transformers/all-MiniLM-L6-v2
data:
  source: sample-news
  target: sample-gaming
  budget: 100
stages:
  source: {steps: 100}
  plain: null
  select: {steps: 30}
  adapt: {steps: 50}
  distill: {steps: 45}
  target: {steps: 60}
  guard: null
examples:
  - just watched voidrunner carry iron moth esports on frostpeak ridge lol
  - anyone know if Kessa still sells potions in Amberfall?
  - Harbour Bank named Ada Obi as the head of its Lagos office.
