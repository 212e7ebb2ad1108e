// Runs steps for another process: tests/helpers/emulation.py, which cannot run these kernels.
//
// A request on stdin is its header, the plan, the places of the slots, and each region with its
// bytes. The reply is what run_steps returned, and the regions' bytes as it left them.

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "run/plan.h"
#include "run/pool.h"

struct request {
  int64_t position, words, slots, regions, scratch_stride, threads, isa;
};

struct place {
  int64_t region, offset;  // A slot that is not in use has region -1.
};

struct region {
  char *data, *mapping;
  int64_t size, mapped;
};

static void require(int condition, const char *what) {
  if (condition) return;
  perror(what);
  exit(1);
}

static void receive(void *data, size_t size) {
  require(fread(data, 1, size, stdin) == size, "reading a request");
}

static void *received(size_t size) {
  void *data = malloc(size + 1);
  require(data != NULL, "malloc");
  receive(data, size);
  return data;
}

// It keeps its place within a page, and so its alignment and its distance to a guard page.
static struct region receive_region(void) {
  int64_t header[2], page = sysconf(_SC_PAGESIZE);
  receive(header, sizeof header);
  int64_t start = header[0] % page, size = header[1];
  int64_t usable = (start + size + page - 1) / page * page, mapped = usable + 2 * page;
  char *mapping = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mapping != MAP_FAILED, "mmap");
  require(mprotect(mapping + page, usable, PROT_READ | PROT_WRITE) == 0, "mprotect");
  receive(mapping + page + start, size);
  return (struct region){mapping + page + start, mapping, size, mapped};
}

static void serve(const struct request *request, struct pool *pool) {
  int64_t *plan = received(request->words * sizeof *plan);
  struct place *places = received(request->slots * sizeof *places);
  struct region regions[request->regions + 1];
  for (int64_t i = 0; i < request->regions; i++) regions[i] = receive_region();
  char *slots[request->slots];
  for (int64_t i = 0; i < request->slots; i++) {
    slots[i] = places[i].region < 0 ? NULL : regions[places[i].region].data + places[i].offset;
  }

  struct run run = {.plan = plan,
                    .words = request->words,
                    .slots = slots,
                    .scratch_stride = request->scratch_stride,
                    .most_passes = INT64_MAX,
                    .isa = request->isa,
                    .pool = pool};
  int64_t reached = run_steps(&run, request->position);

  fwrite(&reached, sizeof reached, 1, stdout);
  for (int64_t i = 0; i < request->regions; i++) {
    fwrite(regions[i].data, 1, regions[i].size, stdout);
    munmap(regions[i].mapping, regions[i].mapped);
  }
  fflush(stdout);
  free(plan);
  free(places);
}

int main(void) {
  for (struct request request; fread(&request, sizeof request, 1, stdin) == 1;) {
    struct pool *pool = pool_create(request.threads, NULL, 0);
    require(pool != NULL, "pool_create");
    serve(&request, pool);
    pool_destroy(pool);
  }
  return 0;
}
