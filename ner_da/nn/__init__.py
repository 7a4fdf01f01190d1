"""Encoder, CRF, network and losses in plain torch."""
