// Darwin schedules any user's thread in real time if it asks. Linux does so only for root, and
// refuses anyone else, which makes the simulation harsher than a Mac.
#define _GNU_SOURCE
#include <sched.h>
#include <stdint.h>
#include <unistd.h>

enum { TIME_CONSTRAINT = 2, KERN_INVALID_ARGUMENT = 4, KERN_FAILURE = 5, TICKS_PER_MS = 24000 };

unsigned mach_thread_self(void) { return gettid(); }

int thread_policy_set(unsigned thread, unsigned flavor, uint32_t *policy, unsigned count) {
  if (flavor != TIME_CONSTRAINT || count < 4) return KERN_INVALID_ARGUMENT;
  uint32_t work = policy[1], within = policy[2];
  if (work < TICKS_PER_MS / 20 || work > 50 * TICKS_PER_MS || within < work) {
    return KERN_INVALID_ARGUMENT;
  }
  struct sched_param lowest = {1};
  return sched_setscheduler(thread, SCHED_RR | SCHED_RESET_ON_FORK, &lowest) ? KERN_FAILURE : 0;
}
