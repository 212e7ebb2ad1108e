/* Runs beside the folder that the fixture `rawfile` of conftest.py fills. */

#include "../../capi/programs/check.h"

#include <stdint.h>

#include "rawfile/raw_file_manager.h"

#define RAW(name) OH_ResourceManager_##name

static NativeResourceManager *manager(void) { return OHAI_OpenResourceManager("rawfile"); }

/* The two families of functions behave alike. */
#define READS_AND_SEEKS(N, Descriptor, GetDescriptor, ReleaseDescriptor)                         \
  NativeResourceManager *resources = manager();                                                  \
  RawFile##N *file = RAW(OpenRawFile##N)(resources, "letters.txt");                              \
  RAW(ReleaseNativeResourceManager)(resources);                                                  \
  char text[16] = "";                                                                            \
  CHECK(RAW(GetRawFileSize##N)(file) == 6);                                                      \
  CHECK(RAW(ReadRawFile##N)(file, text, 2) == 2 && same(text, "ab"));                            \
  CHECK(RAW(GetRawFileOffset##N)(file) == 2 && RAW(GetRawFileRemainingLength##N)(file) == 4);    \
  CHECK(RAW(SeekRawFile##N)(file, 5, SEEK_CUR) == -1 && RAW(SeekRawFile##N)(file, -1, 0) == -1); \
  CHECK(RAW(SeekRawFile##N)(file, INT64_MAX, 2) == -1 && RAW(SeekRawFile##N)(file, 0, 3) == -1); \
  CHECK(RAW(SeekRawFile##N)(file, 1, SEEK_CUR) == 0);                                            \
  CHECK(RAW(ReadRawFile##N)(file, text, 15) == 3 && same(text, "def"));                          \
  CHECK(RAW(ReadRawFile##N)(file, text, 15) == 0);                                               \
  CHECK(RAW(SeekRawFile##N)(file, -5, SEEK_END) == 0 && RAW(GetRawFileOffset##N)(file) == 1);    \
  Descriptor descriptor;                                                                         \
  CHECK(RAW(GetDescriptor)(file, &descriptor) && descriptor.length == 6);                        \
  RAW(CloseRawFile##N)(file);                                                                    \
  CHECK(descriptor.start == 0 && read(descriptor.fd, text, 15) == 6 && same(text, "abcdef"));    \
  CHECK(RAW(ReleaseDescriptor)(&descriptor) && read(descriptor.fd, text, 1) == -1);              \
                                                                                                 \
  CHECK(!RAW(OpenRawFile##N)(NULL, "letters.txt") && !RAW(OpenRawFile##N)(manager(), NULL));     \
  CHECK(!RAW(GetRawFileSize##N)(NULL) && !RAW(GetRawFileOffset##N)(NULL));                       \
  CHECK(!RAW(GetRawFileRemainingLength##N)(NULL) && !RAW(ReadRawFile##N)(NULL, text, 1));        \
  CHECK(RAW(SeekRawFile##N)(NULL, 0, 0) == -1 && !RAW(GetDescriptor)(NULL, &descriptor));        \
  CHECK(!RAW(ReleaseDescriptor)(NULL));                                                          \
  RAW(CloseRawFile##N)(NULL)

CASE(files) {
  READS_AND_SEEKS(, RawFileDescriptor, GetRawFileDescriptorData, ReleaseRawFileDescriptorData);
}

CASE(files_64) {
  READS_AND_SEEKS(64, RawFileDescriptor64, GetRawFileDescriptor64, ReleaseRawFileDescriptor64);
}

CASE(folders) {
  NativeResourceManager *resources = manager();
  RawDir *dir = RAW(OpenRawDir)(resources, "模型");
  CHECK(RAW(GetRawFileCount)(dir) == 3 && same(RAW(GetRawFileName)(dir, 0), "a..b"));
  CHECK(same(RAW(GetRawFileName)(dir, 1), "empty") && same(RAW(GetRawFileName)(dir, 2), "é.txt"));
  CHECK(!RAW(GetRawFileName)(dir, 3) && !RAW(GetRawFileName)(dir, -1));
  RAW(CloseRawDir)(dir);
  CHECK(same(RAW(GetRawFileName)(RAW(OpenRawDir)(resources, ""), 0), "letters.txt"));
  CHECK(RAW(IsRawDir)(resources, "模型") && RAW(IsRawDir)(resources, "模型/empty/"));
  CHECK(!RAW(IsRawDir)(resources, "") && !RAW(IsRawDir)(resources, "letters.txt"));
  CHECK(!RAW(OpenRawDir)(resources, "letters.txt") && !RAW(OpenRawFile)(resources, "模型"));
  CHECK(!RAW(OpenRawDir)(NULL, "") && !RAW(GetRawFileCount)(NULL) && !RAW(IsRawDir)(NULL, "a"));
}

CASE(only_the_folder_is_served) {
  NativeResourceManager *resources = manager();
  const char *served[] = {"模型/é.txt", "模型/a..b", "./letters.txt", "link-within"};
  for (size_t i = 0; i < COUNT(served); i++) CHECK(RAW(OpenRawFile)(resources, served[i]));
  static char long_name[8192];
  memset(long_name, 'x', sizeof long_name - 1);
  const char *refused[] = {
      "missing",      "..",       "../rawfile-other/secret", "模型/../letters.txt",
      "/letters.txt", "link-out", "link-out/secret",         "pipe",
      long_name};
  for (size_t i = 0; i < COUNT(refused); i++) {
    CHECK(!RAW(OpenRawFile)(resources, refused[i]) && !RAW(OpenRawDir)(resources, refused[i]));
    CHECK(!RAW(IsRawDir)(resources, refused[i]));
  }
}

CASE(managers) {
  CHECK(!OHAI_OpenResourceManager("missing") && !OHAI_OpenResourceManager("rawfile/letters.txt"));
  CHECK(!OHAI_OpenResourceManager(NULL) && !RAW(InitNativeResourceManager)(NULL, NULL));
  NativeResourceManager *resources = manager();
  CHECK(chdir("rawfile-other") == 0 && RAW(OpenRawFile)(resources, "letters.txt"));
}
