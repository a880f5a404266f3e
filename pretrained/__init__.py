"""The weights table and the weights that we train, installed as `hairstyle.pretrained`."""
