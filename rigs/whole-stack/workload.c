// Works on /mnt at a steady rate.
//   workload prepare
//   workload MODE COUNT PER_SECOND       MODE is append-, create- or overwrite-, and then fsync or fdatasync.
//   workload replay TRACE PER_SECOND     TRACE is a file workload from `stacksim trace generate`.
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call) do { if ((call) < 0) { perror(#call); exit(1); } } while (0)

enum { PAGE_BYTES = 4096, FILE_PAGES = 2048, STRIDE_PAGES = 761, MAX_WRITE_BYTES = 1 << 20 };
static char data[MAX_WRITE_BYTES];
static double start_s;

static double now_s(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static void wait_for_turn(long turn, double per_s) {
  double early_s = start_s + turn / per_s - now_s();
  if (early_s > 0) usleep(early_s * 1e6);
}

static int open_or_create(const char *path) {
  int file = open(path, O_RDWR | O_CREAT, 0644);
  CHECK(file);
  return file;
}

static long write_and_sync(const char *mode, long count, double per_s) {
  int creates = strstr(mode, "create") != NULL, appends = strstr(mode, "append") != NULL;
  int file = creates ? -1 : open_or_create(appends ? "log" : "f");
  for (long turn = 0; turn < count; turn++) {
    wait_for_turn(turn, per_s);
    char name[32];
    sprintf(name, "f%04ld", turn);
    if (creates) file = open_or_create(name);
    CHECK(pwrite(file, data, PAGE_BYTES, PAGE_BYTES * (creates ? 0 : appends ? turn : turn * STRIDE_PAGES % FILE_PAGES)));
    CHECK(strstr(mode, "fdatasync") ? fdatasync(file) : fsync(file));
    if (creates) close(file);
  }
  return count;
}

// The benchmarks have one file open at a time.
static long replay(FILE *trace, double per_s) {
  char line[4096];
  long turn = 0;
  int file = -1;
  for (fgets(line, sizeof line, trace); fgets(line, sizeof line, trace); turn++) {
    wait_for_turn(turn, per_s);
    char *rest = line, *op = strsep(&rest, ","), *path = strsep(&rest, ",") + 1;
    long offset = atol(strsep(&rest, ",")), size = atol(rest);
    if (file < 0 && (!strcmp(op, "create") || !strcmp(op, "read") || !strcmp(op, "write"))) file = open_or_create(path);
    struct stat status;
    if (!strcmp(op, "mkdir")) CHECK(mkdir(path, 0755));
    else if (!strcmp(op, "write") && size <= MAX_WRITE_BYTES) CHECK(pwrite(file, data, size, offset));
    else if (!strcmp(op, "read") && size <= MAX_WRITE_BYTES) CHECK(pread(file, data, size, offset));
    else if (!strcmp(op, "close")) close(file), file = -1;
    else if (!strcmp(op, "stat")) CHECK(stat(path, &status));
    else if (!strcmp(op, "delete")) CHECK(remove(path));
    else if (!strcmp(op, "sync") || !strcmp(op, "settle")) sync();
    else if (!strcmp(op, "list")) {
      DIR *directory = opendir(path);
      while (readdir(directory)) {}
      closedir(directory);
    } else if (strcmp(op, "create")) {
      fprintf(stderr, "line %ld: cannot replay this %s\n", turn + 2, op);
      exit(2);
    }
  }
  return turn;
}

int main(int count, char **arguments) {
  FILE *trace = count == 4 && !strcmp(arguments[1], "replay") ? fopen(arguments[2], "r") : NULL;
  CHECK(chdir("/mnt"));
  memset(data, 0xa5, sizeof data);
  if (count == 2) {
    int file = open_or_create("f");
    for (int page = 0; page < FILE_PAGES; page++) CHECK(write(file, data, PAGE_BYTES));
    return fsync(file);
  }
  start_s = now_s();
  double per_s = atof(arguments[3]);
  long operations = trace ? replay(trace, per_s) : write_and_sync(arguments[1], atol(arguments[2]), per_s);
  printf("%.3f seconds %ld operations\n", now_s() - start_s, operations);
}
