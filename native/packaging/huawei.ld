/* A linker script, as a wheel holds no links: the library's name in OpenHarmony's own tree. */
INPUT(libmindspore_lite_ndk.so)
