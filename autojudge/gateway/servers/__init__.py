"""What differs between model servers: addresses, windows, prices, errors and refused parameters."""
