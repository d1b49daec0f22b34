// Preloaded into simulated trees, to note each fork and exec as Darwin's kernel would. A program
// that starts without LD_PRELOAD forks unseen, which makes the simulation harsher than a Mac.
#include "proc.h"
#include <dlfcn.h>
#include <sys/stat.h>

static int own_argc;
static pid_t (*next_fork)(void);
static int (*next_execve)(const char *, char *const[], char *const[]);
static int (*next_execvp)(const char *, char *const[]);

// Takes the parent of the moment, so an orphan that execs forgets its first, as since macOS 13.
static void note(int argc, int has_just_forked) {
  char path[PATH_MAX];
  struct task self, parent = {0};
  if (!read_task(getpid(), &self)) return;
  read_task(self.parent, &parent);
  struct lineage now = {0};
  int is_new = !read_lineage(self.id, &now);
  // After a fork that was not noted, pid 1 may only have adopted it.
  if (is_new && (has_just_forked || parent.pid > 1)) {
    now.original_parent_version = version_of(&parent);
  }
  now.parent_id = parent.id;
  now.version = version_of(&self);
  now.argc = argc;
  int fd = open(lineage_path(self.id, path), O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
  if (fd < 0) return;
  write(fd, &now, sizeof now);
  close(fd);
  if (is_new) utimensat(AT_FDCWD, lineage_path(now.parent_id, path), NULL, 0);
}

__attribute__((constructor)) static void started(int argc) {
  next_fork = dlsym(RTLD_NEXT, "fork");
  next_execve = dlsym(RTLD_NEXT, "execve");
  next_execvp = dlsym(RTLD_NEXT, "execvp");
  note(own_argc = argc, 0);
}

// The parent waits for the note, or it might be gone before the child has named it.
pid_t fork(void) {
  int noted[2];
  char nothing;
  if (pipe2(noted, O_CLOEXEC) < 0) return next_fork();
  pid_t pid = next_fork();
  if (pid == 0) note(own_argc, 1);
  close(noted[1]);
  while (pid > 0 && read(noted[0], &nothing, 1) < 0 && errno == EINTR) continue;
  close(noted[0]);
  return pid;
}

int execve(const char *path, char *const argv[], char *const environment[]) {
  note(0, 0);
  return next_execve(path, argv, environment);
}

int execvp(const char *file, char *const argv[]) {
  note(0, 0);
  return next_execvp(file, argv);
}
