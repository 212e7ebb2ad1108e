#pragma once

// Whether this machine can run an instruction set, by its name.
int isa_is_supported(const char *name);
