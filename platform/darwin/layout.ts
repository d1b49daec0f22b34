/**
 * Every number and prototype that this back end takes from Darwin, the same on arm64 and x64. A test
 * turns this table into assertions, and compiles them against Apple's headers.
 */

export type Field = readonly [member: string, offset: number, size: number];
export type Struct = { type: string; size: number; fields: Record<string, Field> };

export const FUNCTIONS = {
  confstr: "size_t confstr(int, void *, size_t)",
  getsid: "int getsid(int)",
  kevent: "int kevent(int, void *, int, void *, int, void *)",
  kqueue: "int kqueue()",
  mach_thread_self: "uint32_t mach_thread_self()",
  mach_timebase_info: "int mach_timebase_info(void *)",
  proc_listallpids: "int proc_listallpids(void *, int)",
  proc_pid_rusage: "int proc_pid_rusage(int, int, void *)",
  proc_pidinfo: "int proc_pidinfo(int, int, uint64_t, void *, int)",
  proc_pidpath: "int proc_pidpath(int, void *, uint32_t)",
  proc_signal_with_audittoken: "int proc_signal_with_audittoken(void *, int)",
  sysctl: "int sysctl(void *, unsigned int, void *, void *, void *, size_t)",
  sysctlbyname: "int sysctlbyname(const char *, void *, void *, void *, size_t)",
  thread_policy_set: "int thread_policy_set(uint32_t, uint32_t, void *, uint32_t)",
};

export const CONSTANTS = {
  _CS_DARWIN_USER_TEMP_DIR: 65537,
  ARG_MAX: 1024 * 1024,
  CTL_KERN: 1,
  EV_ADD: 0x1,
  EV_CLEAR: 0x20,
  EV_EOF: 0x8000,
  EVFILT_PROC: -5,
  EVFILT_READ: -1,
  KERN_PROC: 14,
  KERN_PROC_ALL: 0,
  KERN_PROC_PID: 1,
  KERN_PROCARGS2: 49,
  NOTE_EXEC: 0x20000000,
  NOTE_EXIT: 0x80000000,
  NOTE_FORK: 0x40000000,
  P_TRACED: 0x800,
  P_WEXIT: 0x2000,
  PROC_PIDPATHINFO_MAXSIZE: 4096,
  RUSAGE_INFO_V0: 0,
  SSTOP: 4,
  SZOMB: 5,
  THREAD_TIME_CONSTRAINT_POLICY: 2,
};

export const STRUCTS = {
  process: {
    type: "struct kinfo_proc",
    size: 648,
    fields: {
      seconds: ["kp_proc.p_starttime.tv_sec", 0, 8],
      microseconds: ["kp_proc.p_starttime.tv_usec", 8, 4],
      flags: ["kp_proc.p_flag", 32, 4],
      status: ["kp_proc.p_stat", 36, 1],
      pid: ["kp_proc.p_pid", 40, 4],
      parentBeforeTracing: ["kp_proc.p_oppid", 44, 4],
      name: ["kp_proc.p_comm", 243, 17],
      parentPid: ["kp_eproc.e_ppid", 560, 4],
      groupId: ["kp_eproc.e_pgid", 564, 4],
    },
  },
  usage: {
    type: "struct rusage_info_v0",
    size: 96,
    fields: {
      userTicks: ["ri_user_time", 16, 8],
      systemTicks: ["ri_system_time", 24, 8],
      resident: ["ri_resident_size", 64, 8],
      footprint: ["ri_phys_footprint", 72, 8],
    },
  },
  timebase: {
    type: "struct mach_timebase_info",
    size: 8,
    fields: { nanoseconds: ["numer", 0, 4], perTicks: ["denom", 4, 4] },
  },
  timeConstraint: {
    type: "struct thread_time_constraint_policy",
    size: 16,
    fields: {
      workTicks: ["computation", 4, 4],
      withinTicks: ["constraint", 8, 4],
      isPreemptible: ["preemptible", 12, 4],
    },
  },
  event: {
    type: "struct kevent",
    size: 32,
    fields: {
      subject: ["ident", 0, 8],
      filter: ["filter", 8, 2],
      flags: ["flags", 10, 2],
      notes: ["fflags", 12, 4],
    },
  },
  timeout: { type: "struct timespec", size: 16, fields: {} },
  token: {
    type: "audit_token_t",
    size: 32,
    fields: { pid: ["val[5]", 20, 4], version: ["val[7]", 28, 4] },
  },
} as const satisfies Record<string, Struct>;

/** From xnu's `sys/proc_info_private.h`, which no SDK has. Only the self-check vouches for these. */
export const PRIVATE = {
  PROC_PIDUNIQIDENTIFIERINFO: 17,
  ids: {
    type: "struct proc_uniqidentifierinfo",
    size: 56,
    fields: {
      uniqueId: ["p_uniqueid", 16, 8],
      parentUniqueId: ["p_puniqueid", 24, 8],
      version: ["p_idversion", 32, 4],
      originalParentVersion: ["p_orig_ppidversion", 36, 4],
    },
  },
} as const satisfies Record<string, number | Struct>;
