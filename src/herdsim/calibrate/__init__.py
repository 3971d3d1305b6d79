"""Fits a device's timing parameters to measured runs. `herdsim calibrate` is its public face."""
