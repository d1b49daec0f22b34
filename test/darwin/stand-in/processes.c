// Darwin's calls about processes, answered from Linux's /proc. The layouts are written out here
// again, and not taken from the product. Each FAULT_ macro builds a Darwin that it must not trust.
#include "proc.h"
#include <dirent.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define PUT(type, buffer, offset, value) (*(type *)((char *)(buffer) + (offset)) = (value))
#define FAIL(code, result) (errno = (code), (result))

enum { ROW = 648, DARWIN_ARG_MAX = 1 << 20, MOST_PIDS = 100000, LINUX_EXITING = 4 };

__attribute__((constructor)) static void follow_children(void) {
  setenv("LD_PRELOAD", FOLDER "/lineage.so", 0);
}

static uint64_t read_field(int pid, const char *name) {
  char status[4096], *line;
  if (read_proc(pid, "status", status, sizeof status) < 0) return 0;
  return (line = strstr(status, name)) ? strtoull(line + strlen(name), NULL, 10) : 0;
}

static int is_own(int pid) { return geteuid() == 0 || read_field(pid, "\nUid:") == geteuid(); }

// Darwin's does not find a zombie.
pid_t getsid(pid_t pid) {
  struct task task;
  if (pid && (!read_task(pid, &task) || task.state == 'Z')) return FAIL(ESRCH, -1);
  return syscall(SYS_getsid, pid);
}

static uint64_t boot_seconds(void) {
  static uint64_t seconds;
  if (seconds) return seconds;
  char line[256];
  FILE *stat = fopen("/proc/stat", "re");
  while (!seconds && fgets(line, sizeof line, stat)) sscanf(line, "btime %lu", &seconds);
  fclose(stat);
  return seconds;
}

// The newest comes first, and the kernel's pid 0 last.
int proc_listallpids(int *pids, int bytes) {
  DIR *proc = opendir("/proc");
  if (!proc) return 0;
  int count = 1;
  pids[0] = 0;
  for (struct dirent *entry; count < bytes / 4 && (entry = readdir(proc));) {
    if ((pids[count] = atoi(entry->d_name))) count++;
  }
  closedir(proc);
  for (int low = 0, high = count - 1; low < high; low++, high--) {
    int pid = pids[low];
    pids[low] = pids[high];
    pids[high] = pid;
  }
  return count;
}

static int fill_row(int pid, char *row) {
  struct task task = {.name = "kernel_task"};
  if (pid != 0 && !read_task(pid, &task)) return 0;
  // A debugger takes the parent's place.
  int tracer = task.state == 't' ? read_field(pid, "TracerPid:") : 0;
  memset(row, 0, ROW);
  PUT(int64_t, row, 0, boot_seconds() + task.start_ticks / 100);
  PUT(int32_t, row, 8, task.start_ticks % 100 * 10000);
  PUT(int32_t, row, 32, 0x4004 | (task.flags & LINUX_EXITING ? 0x2000 : 0) | (tracer ? 0x800 : 0));
  PUT(char, row, 36, task.state == 'Z' ? 5 : task.state == 'T' || tracer ? 4 : 2);
  PUT(int32_t, row, 40, pid);
  PUT(int32_t, row, 44, tracer ? task.parent : 0);
  strcpy(row + 243, task.name);
  PUT(int32_t, row, 560, tracer ? tracer : task.parent);
  PUT(int32_t, row, 564, task.group);
#ifdef FAULT_LAYOUT
  memmove(row + 248, row + 240, ROW - 248);
#endif
  return 1;
}

// The size that it advises is too small, as if more processes had been born since.
static int list_rows(char *rows, size_t *size) {
  static __thread int pids[MOST_PIDS];
  size_t count = proc_listallpids(pids, sizeof pids), length = 0;
  if (!rows) return *size = (count - 1) * ROW, 0;
  for (size_t index = 0; index < count; index++) {
    if (length + ROW > *size) return FAIL(ENOMEM, -1);
    if (fill_row(pids[index], rows + length)) length += ROW;
  }
  return *size = length, 0;
}

int proc_pidpath(int pid, char *path, uint32_t room) {
  char link[64];
  if (room < 1024 || room > 4096) return FAIL(room < 1024 ? ENOMEM : EOVERFLOW, 0);
  snprintf(link, sizeof link, "/proc/%d/exe", pid);
  ssize_t length = readlink(link, path, room - 1);
  if (length < 0) return FAIL(ESRCH, 0);
  path[length] = 0;
  return length;
}

// These stand for Apple's own programs under SIP, Perl among them.
static int is_restricted(const char *path) {
  return !strncmp(path, "/bin/", 5) || !strncmp(path, "/usr/bin/", 9);
}

// The target's live stack, so a new title shows as it would there.
static int read_arguments(int pid, char *into, size_t *size) {
  static const char APPLE_STRINGS[] = "\0\0\0ptr_munge=\0main_stack=";
  struct lineage lineage = {0};
  if (*size > DARWIN_ARG_MAX || !is_own(pid)) return FAIL(EINVAL, -1);
#ifdef FAULT_OTHERS_ARGUMENTS
  if (pid != getpid()) return FAIL(EINVAL, -1);
#endif
  if (*size < DARWIN_ARG_MAX) return memset(into, 'x', *size), 0;

  memset(into, 0, 4096 + 16);
  int path_length = proc_pidpath(pid, into + 4, 4096);
  char *start = into + 4 + (path_length + 8) / 8 * 8;
  ssize_t length = read_proc(pid, "cmdline", start, DARWIN_ARG_MAX / 4);
  if (path_length == 0 || length <= 0) return FAIL(EINVAL, -1);
  if (start[length - 1]) length++;
  char *end = start + length;

  int strings = 0;
  for (char *at = start; at < end; at++) strings += !*at;
  read_lineage(id_of(pid), &lineage);
  PUT(int32_t, into, 0, lineage.argc && lineage.argc < strings ? lineage.argc : strings);
#ifdef FAULT_OTHERS_ENVIRONMENT
  if (pid != getpid()) return *size = end - into, 0;
#endif
  if (!is_restricted(into + 4)) {
    if ((length = read_proc(pid, "environ", end, DARWIN_ARG_MAX / 2)) < 0) return FAIL(EIO, -1);
    end = mempcpy(end + length, APPLE_STRINGS, sizeof APPLE_STRINGS);
  }
  return *size = end - into, 0;
}

int sysctl(int *name, unsigned count, void *into, size_t *size, void *new, size_t new_size) {
#ifdef FAULT_CRASH
  raise(SIGKILL);
#endif
  if (count < 3 || name[0] != 1 || new || new_size) return FAIL(EINVAL, -1);
  if (name[1] == 49) return read_arguments(name[2], into, size);
  if (name[1] == 14 && name[2] == 0) return list_rows(into, size);
  if (name[1] != 14 || name[2] != 1 || count != 4) return FAIL(ENOENT, -1);
  if (*size < ROW) return FAIL(ENOMEM, -1);
  return *size = fill_row(name[3], into) ? ROW : 0, 0;
}

int proc_pidinfo(int pid, int flavor, uint64_t find_zombies, void *into, int room) {
  struct task task;
  struct lineage lineage = {0};
  if (flavor != 17 || room < 56) return FAIL(EINVAL, 0);
  if (!read_task(pid, &task) || (task.state == 'Z' && !find_zombies)) return FAIL(ESRCH, 0);
  memset(into, 0xaa, 56);
#ifndef FAULT_IDS
  PUT(uint64_t, into, 16, task.id);
  PUT(uint64_t, into, 24, read_lineage(task.id, &lineage) ? lineage.parent_id : id_of(task.parent));
#endif
  PUT(uint32_t, into, 32, version_of(&task));
#if defined(NO_ORIGINAL_PARENT)
  PUT(uint32_t, into, 36, 0);
#elif !defined(FAULT_ORIGINAL_PARENT)
  PUT(uint32_t, into, 36, lineage.original_parent_version);
#endif
#ifdef FAULT_VERSIONS
  PUT(uint32_t, into, 32, 1);
#endif
  return 56;
}

// Apple silicon's ticks, of which there are 24 million a second. Rosetta claims an Intel Mac's.
int mach_timebase_info(uint32_t *timebase) {
#if defined(ROSETTA) || defined(FAULT_TIMEBASE)
  return timebase[0] = 1, timebase[1] = 1, 0;
#endif
  return timebase[0] = 125, timebase[1] = 3, 0;
}

int proc_pid_rusage(int pid, int flavor, void *into) {
  struct task task;
  if (flavor != 0) return FAIL(EINVAL, -1);
  if (!read_task(pid, &task)) return FAIL(ESRCH, -1);
  if (!is_own(pid)) return FAIL(EPERM, -1);
#ifdef FAULT_OTHERS_USAGE
  if (pid != getpid()) return FAIL(EPERM, -1);
#endif
  memset(into, 0, 96);
  PUT(uint64_t, into, 16, task.user_ticks * 240000);
  PUT(uint64_t, into, 24, task.system_ticks * 240000);
  PUT(uint64_t, into, 64, read_field(pid, "VmRSS:") * 1024);
  PUT(uint64_t, into, 72, read_field(pid, "RssAnon:") * 1024);
  return 0;
}

#ifndef BEFORE_14_2
// It returns the errno.
int proc_signal_with_audittoken(uint32_t *token, int signal) {
  struct task task;
  if (signal <= 0) return EINVAL;
#ifdef EXEC_BEFORE_SIGNAL
  static int calls;
  if (calls++ % 2 == 0) return ESRCH;
#endif
  int pidfd = syscall(SYS_pidfd_open, token[5], 0), result = ESRCH;
  if (pidfd < 0) return ESRCH;
  if (read_task(token[5], &task) && task.state != 'Z' && version_of(&task) == token[7]) {
    result = syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) == 0 ? 0 : errno;
  }
  close(pidfd);
  return result;
}
#endif

int sysctlbyname(const char *name, char *into, size_t *size, void *new, size_t new_size) {
#ifdef ROSETTA
  if (!strcmp(name, "sysctl.proc_translated") && *size >= 4) {
    return PUT(int, into, 0, 1), *size = 4, 0;
  }
#endif
  if (strcmp(name, "kern.bootsessionuuid") || new || new_size) return FAIL(ENOENT, -1);
  if (*size < 37) return FAIL(ENOMEM, -1);
  read_proc(1, "../sys/kernel/random/boot_id", into, 37);
  return *size = 37, 0;
}

size_t confstr(int name, char *into, size_t room) {
  return name == 65537 ? (size_t)snprintf(into, room, FOLDER "/T/") + 1 : FAIL(EINVAL, 0);
}
