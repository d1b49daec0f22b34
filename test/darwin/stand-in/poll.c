// Preloaded too. Darwin's poll passes over a descriptor that asks for no event, even if hung up.
#define _GNU_SOURCE
#include <poll.h>
#include <stddef.h>

int poll(struct pollfd *fds, nfds_t count, int ms) {
  struct pollfd asked[count + 1];
  for (nfds_t index = 0; index < count; index++) {
    asked[index] = (struct pollfd){fds[index].events ? fds[index].fd : -1, fds[index].events};
  }
  struct timespec timeout = {ms / 1000, ms % 1000 * 1000000};
  int ready = ppoll(asked, count, ms < 0 ? NULL : &timeout, NULL);
  for (nfds_t index = 0; index < count; index++) fds[index].revents = asked[index].revents;
  return ready;
}
