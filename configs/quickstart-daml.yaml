# DAML from news to gaming chat, on the built-in sample, in a few minutes.
extends: daml
encoder: sentence-transformers/all-MiniLM-L6-v2
data:
  source: sample-news
  target: sample-gaming
  budget: 100
stages:
  generate_source: null
  source: {steps: 100, cut: 4}
  judge: {steps: 60}
  generate_target: {generator: distilbert/distilgpt2, steps: 70}
  target: {steps: 80}
  guard: null
examples:
  - just watched voidrunner carry iron moth esports on frostpeak ridge lol
  - anyone know if Kessa still sells potions in Amberfall?
  - Harbour Bank named Ada Obi as the head of its Lagos office.
