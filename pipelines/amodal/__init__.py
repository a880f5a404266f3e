"""The recipe of the amodal network, which predicts what lies under the hair."""
