"""A folder that runs the C library on a machine with nothing but glibc. See docs/shipping.md."""
