"""What commands read from files: inputs, images, class names and calibration samples."""
