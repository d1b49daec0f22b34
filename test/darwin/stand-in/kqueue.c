// A kqueue is an epoll here: pidfds report exits, and inotify reports the forks and execs that
// lineage.c notes.
#include "proc.h"
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <time.h>

#define NOTE_EXIT 0x80000000u
#define NOTE_FORK 0x40000000u
#define NOTE_EXEC 0x20000000u

enum { EVFILT_READ = -1, EVFILT_PROC = -5, EV_ADD = 1, EV_CLEAR = 0x20, EV_EOF = 0x8000 };
enum { MOST_QUEUES = 1024, MOST_WATCHES = 1 << 16 };

struct kevent {
  uint64_t ident;
  int16_t filter;
  uint16_t flags;
  uint32_t fflags;
  int64_t data;
  void *udata;
};

struct source {
  enum { INPUT, EXIT, FORKS } kind;
  int ident, fd, watch;
};

static struct queue {
  struct source *forks;
  int *pid_by_watch;
} queues[MOST_QUEUES];

static struct source *add_source(int kq, struct source source, uint32_t events) {
  struct source *kept = memcpy(malloc(sizeof source), &source, sizeof source);
  struct epoll_event event = {events, {.ptr = kept}};
  return epoll_ctl(kq, EPOLL_CTL_ADD, source.fd, &event) == 0 ? kept : NULL;
}

static int watch_forks(int kq, struct task *task, int with_execs) {
  struct queue *queue = &queues[kq];
  char path[PATH_MAX];
  if (!queue->forks) {
    struct source forks = {FORKS, .fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    if (!(queue->forks = add_source(kq, forks, EPOLLIN))) abort();
    queue->pid_by_watch = calloc(MOST_WATCHES, sizeof(int));
  }
  close(open(lineage_path(task->id, path), O_RDONLY | O_CREAT | O_CLOEXEC, 0644));
  int watch = inotify_add_watch(queue->forks->fd, path, IN_ATTRIB | (with_execs ? IN_MODIFY : 0));
  if (watch >= 0) queue->pid_by_watch[watch % MOST_WATCHES] = task->pid;
  return watch;
}

// Gives an errno. Like Darwin's, it cannot track children, and takes a zombie for gone.
static int add(int kq, const struct kevent *change) {
  int ident = change->ident;
  struct task task;
  if (change->flags != (EV_ADD | EV_CLEAR)) return EINVAL;
  if (change->filter == EVFILT_READ) {
    struct source input = {INPUT, ident, ident, -1};
    return add_source(kq, input, EPOLLIN | EPOLLRDHUP | EPOLLET) ? 0 : errno;
  }
  if (change->filter != EVFILT_PROC || !(change->fflags & NOTE_EXIT)) return EINVAL;
  if (change->fflags & ~(NOTE_EXIT | NOTE_FORK | NOTE_EXEC)) return ENOTSUP;
  if (!read_task(ident, &task) || task.state == 'Z') return ESRCH;

  struct source exit = {EXIT, ident, syscall(SYS_pidfd_open, ident, 0), -1};
  if (exit.fd < 0) return ESRCH;
#ifndef FAULT_FORKS
  if (change->fflags & NOTE_FORK) exit.watch = watch_forks(kq, &task, change->fflags & NOTE_EXEC);
#endif
  return add_source(kq, exit, EPOLLIN) ? 0 : errno;
}

// Forks merge, and name only the parent.
static int take(int kq, struct kevent *event) {
  struct epoll_event ready;
  struct inotify_event fork;
  while (epoll_wait(kq, &ready, 1, 0) == 1) {
    struct source *source = ready.data.ptr;
    if (source->kind == INPUT) {
      int flags = ready.events & (EPOLLHUP | EPOLLRDHUP) ? EV_EOF : 0;
#ifdef FAULT_HANG_UP
      flags = EV_EOF;
#endif
      *event = (struct kevent){source->ident, EVFILT_READ, flags};
      return 1;
    }
    if (source->kind == EXIT) {
      *event = (struct kevent){source->ident, EVFILT_PROC, EV_EOF, NOTE_EXIT};
      if (source->watch >= 0) inotify_rm_watch(queues[kq].forks->fd, source->watch);
      epoll_ctl(kq, EPOLL_CTL_DEL, source->fd, NULL);
      close(source->fd);
      free(source);
      return 1;
    }
    if (read(source->fd, &fork, sizeof fork) > 0 && fork.mask & (IN_ATTRIB | IN_MODIFY)) {
      int pid = queues[kq].pid_by_watch[fork.wd % MOST_WATCHES];
      *event = (struct kevent){pid, EVFILT_PROC, 0, fork.mask & IN_ATTRIB ? NOTE_FORK : NOTE_EXEC};
      return 1;
    }
  }
  return 0;
}

int kqueue(void) {
  int kq = epoll_create1(EPOLL_CLOEXEC);
  if (kq >= MOST_QUEUES) abort();
  if (kq >= 0) queues[kq] = (struct queue){0};
  return kq;
}

int kevent(int kq, const struct kevent *changes, int change_count, struct kevent *events, int room,
           const struct timespec *timeout) {
  // Anything but a zero timeout would block the event loop.
  if (!timeout || timeout->tv_sec || timeout->tv_nsec) abort();
  for (int index = 0; index < change_count; index++) {
    if ((errno = add(kq, &changes[index]))) return -1;
  }
  int count = 0;
  while (count < room && take(kq, &events[count])) count++;
  return count;
}
