"""The parts that all trainers share: the exported folder and the training loop."""
