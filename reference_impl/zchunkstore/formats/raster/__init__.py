"""What the scanners of image formats share."""
