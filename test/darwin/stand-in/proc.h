// What both halves of the stand-in know about a process. FOLDER is set by the build.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct task {
  int pid, parent, group;
  char state, name[17];
  unsigned flags;
  uint64_t id, user_ticks, system_ticks, start_ticks, stack;
};

// What Darwin's kernel remembers and Linux's does not. What is unknown is 0.
struct lineage {
  uint64_t parent_id;
  uint32_t version, original_parent_version;
  int argc;
};

// Reads a file of /proc/PID and ends it with a NUL. Gives its length, or -1.
static ssize_t read_proc(int pid, const char *file, char *into, size_t room) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  ssize_t length = 0, got;
  while ((got = read(fd, into + length, room - 1 - length)) > 0) length += got;
  close(fd);
  into[length] = 0;
  return got < 0 ? -1 : length;
}

static int read_task(int pid, struct task *task) {
  char stat[1024], *name, *rest;
  if (read_proc(pid, "stat", stat, sizeof stat) <= 0) return 0;
  name = strchr(stat, '(') + 1;
  rest = strrchr(stat, ')');
  *task = (struct task){.pid = pid};
  snprintf(task->name, sizeof task->name, "%.*s", (int)(rest - name), name);
  sscanf(rest, ") %c %d %d %*s %*s %*s %u %*s %*s %*s %*s %lu %lu %*s %*s %*s %*s %*s %*s %lu"
               " %*s %*s %*s %*s %*s %lu",
         &task->state, &task->parent, &task->group, &task->flags, &task->user_ticks,
         &task->system_ticks, &task->start_ticks, &task->stack);
  task->id = task->start_ticks << 22 | pid;
  return task->state != 'X';
}

static uint64_t id_of(int pid) {
  struct task task;
  return read_task(pid, &task) ? task.id : 0;
}

// One file a process. To whoever watches it, a touch is a fork and a write is an exec.
static char *lineage_path(uint64_t id, char path[PATH_MAX]) {
  snprintf(path, PATH_MAX, FOLDER "/lineage/%lu", id);
  return path;
}

static int read_lineage(uint64_t id, struct lineage *lineage) {
  char path[PATH_MAX];
  int fd = open(lineage_path(id, path), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  int found = read(fd, lineage, sizeof *lineage) == sizeof *lineage;
  close(fd);
  return found;
}

// Every exec moves the stack. A process that is exiting has none, and keeps its last version.
static uint32_t version_of(struct task *task) {
  struct lineage lineage;
  if (!task->stack && read_lineage(task->id, &lineage)) return lineage.version;
  const uint64_t MIX = 0x9e3779b97f4a7c15;
  return (task->id * MIX ^ task->stack) * MIX >> 32;
}
