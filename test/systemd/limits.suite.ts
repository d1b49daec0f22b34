/** Limits and endings under a real systemd. Every pid, signal and cgroup here is the guest's. */
import assert from "node:assert/strict";
import { dirname } from "node:path";
import { after, before, describe, test } from "node:test";
import { readConfig } from "../../plugin/config.ts";
import { runPrompt, terminalPrompt } from "../support/sessions.ts";
import {
  eventually,
  misbehave,
  OPENCLAW_SETTINGS,
  readRecommendedDropIn,
  startHost,
} from "./hosts.ts";
import { bootGuest, GUEST_MIB } from "./machine.ts";

const MIB = 2 ** 20;
const CAP_MIB = 160;
const LIMITS = { maxMemoryBytes: CAP_MIB * MIB, maxProcesses: 48 };

const OPENCLAW = { name: "openclaw", kind: "user", settings: OPENCLAW_SETTINGS };
const CAPPED_AND_DELEGATED = {
  name: "capped-and-delegated",
  kind: "user",
  settings: [...OPENCLAW_SETTINGS, "MemoryMax=1G", "Delegate=yes"],
};
/** Its Delegate=yes is left from earlier advice. */
const RECOMMENDED = {
  name: "recommended",
  kind: "user",
  settings: ["Delegate=yes", "Slice=gateway.slice"],
  dropIn: readRecommendedDropIn(),
};
const DELEGATED = { name: "delegated", kind: "system", settings: ["Delegate=yes"] };
const UNDELEGATED = { name: "undelegated", kind: "system", settings: ["OOMPolicy=continue"] };
const LOGIN = { name: "login", kind: "login" };

let guest;
let host;
before(async () => (guest = await bootGuest()));
after(() => guest?.stop());

const exists = async (path) => (await guest.sh(`test ! -e ${path} || echo yes`)) === "yes";
const leftovers = () => guest.sh("find /sys/fs/cgroup -type d -name 'acpx-*' 2>/dev/null || :");
const nothingIsLeft = () => eventually("no cgroup is left", async () => (await leftovers()) === "");
const agentLog = () => guest.sh(`cat ${host.folder}/tree/agent.log`);

/** The cases share one host, and the last of them ends it. */
function from(title, place, cases, options = LIMITS) {
  describe(`from ${title}`, () => {
    before(async () => (host = await startHost(guest, place, options)));
    after(() => host.stopUnit().catch(() => {}));
    cases();
  });
}

/** Runs a command in a session that has a conversation, beside a neighbour that must not notice. */
async function offend(command, check) {
  const said = await host.say("offender", "before");
  await host.say("neighbour", "before");
  const index = (await host.leasesOf("offender")).length - 1;
  const neighbour = await host.leasesOf("neighbour");

  await host.provoke("offender", command);
  assert.match(await host.say("neighbour", "during"), /during;$/);
  await check(() => host.endingOf("offender", index));
  assert.equal(await host.say("offender", "after"), `${said}after;`);
  assert.deepEqual(await host.leasesOf("neighbour"), neighbour);
}

/** The command is stopped, and its agent is the same one afterwards. Resolves to that stop. */
async function offendAlone(command, check) {
  const count = (await host.call("stops")).length;
  await host.say("offender", "first");
  const leases = await host.leasesOf("offender");
  let stop;
  await offend(command, async () => {
    [stop] = await host.stopsBeyond(count);
    await eventually(
      "only the agent is left",
      async () => (await host.call("findSession", "offender")).processCount === 2,
    );
    await check?.(leases.at(-1));
  });
  assert.deepEqual(await host.leasesOf("offender"), leases);
  // The next case begins with no offence counted.
  await host.call("close", "offender");
  return stop;
}

/** The kernel lets a process that it has killed take a few pages on its way out. */
const assertUnderCap = (peak) =>
  assert.ok(peak / MIB > 0.9 * CAP_MIB && peak / MIB < CAP_MIB + 2, `its peak was ${peak}`);

async function assertHogGoes(command) {
  const checkPeak = async ({ cgroup }) =>
    assertUnderCap(Number(await guest.sh(`cat ${cgroup}/memory.peak`)));
  const { cause, reason } = await offendAlone(command, checkPeak);
  assert.equal(cause, "memory");
  assert.match(reason, /maxMemoryBytes is \d+ \(160 MiB\)/);
}

function hasCgroup({ inScope }) {
  test("a session is in a cgroup of its own, and its wrapper is outside", async () => {
    assert.deepEqual(host.limits, { enforcedBy: "cgroup" });
    await host.say("neighbour", "hello");
    const [{ cgroup, adapterPid, rootPid }] = await host.leasesOf("neighbour");
    assert.deepEqual(await host.call("problems"), []);
    assert.equal(await host.cgroupOf(adapterPid), cgroup);
    assert.notEqual(await host.cgroupOf(rootPid), cgroup);
    assert.equal(cgroup.startsWith(`${host.home}/`), !inScope);
  });
}

function kernelEnforces({ inScope }) {
  hasCgroup({ inScope });

  test("a spike of twice the machine's memory never passes the cap", () =>
    assertHogGoes(misbehave("spike", 2 * GUEST_MIB)));

  test("memory in /dev/shm counts, and its writer is the one that is stopped", async (t) => {
    t.after(() => guest.sh("rm -f /dev/shm/full"));
    const count = (await host.call("stops")).length;
    await host.provoke("writer", misbehave("shm", 2 * CAP_MIB, "/dev/shm/full"));
    const [{ cause, process: stopped }] = await host.stopsBeyond(count);
    assert.deepEqual([cause, stopped.name], ["memory", "perl"]);
    // The file outlasts its writer, and ends the session too if it leaves the agent no room.
    await host.call("close", "writer");
    assert.ok(Number(await guest.sh("stat -c %s /dev/shm/full")) < CAP_MIB * MIB);
  });

  test("a fork bomb that never tires is stopped, and its agent can fork again", async () => {
    const { stoppedBy } = await offendAlone(misbehave("endless", 200), ({ cgroup }) =>
      eventually(
        "forks are allowed",
        async () => Number(await guest.sh(`cat ${cgroup}/pids.max`)) === LIMITS.maxProcesses,
      ),
    );
    assert.deepEqual([stoppedBy, await host.call("problems")], ["maxProcesses", []]);
  });

  test("a kept daemon is freed of the cap, and the last session takes every cgroup with it", async () => {
    const daemon = await host.startDaemon("keeper", CAP_MIB + 20);
    await Promise.all(["keeper", "neighbour"].map((key) => host.call("close", key)));
    await guest.sh(`kill -USR1 ${daemon}`);
    await eventually("it has its memory", () => exists(`${host.folder}/keeper.daemon.full`));
    // Nothing can be moved back into a login's cgroup.
    if (!host.home.includes("/session-")) assert.equal(await host.cgroupOf(daemon), host.home);
    await guest.sh(`kill ${daemon}`);
    await nothingIsLeft();
    assert.equal(await host.cgroupOf(host.pid), host.home);
  });
}

function oomKillIsNamed() {
  test("with no limit there is no cgroup, and the OOM killer's victim ends as memory", async (t) => {
    await host.call("configure", {});
    t.after(() => host.call("configure", LIMITS));
    await Promise.all(["victim", "control"].map((key) => host.say(key, "a")));
    const [[victim], [control]] = await Promise.all(["victim", "control"].map(host.leasesOf));
    assert.equal(await host.cgroupOf(victim.adapterPid), host.home);

    await guest.sh(
      `echo 1000 > /proc/${victim.adapterPid}/oom_score_adj; echo f > /proc/sysrq-trigger`,
    );
    const { cause, signal, peakMemoryBytes } = await host.endingOf("victim");
    assert.deepEqual([cause, signal], ["memory", "SIGKILL"]);
    assert.ok(peakMemoryBytes > 20 * MIB);
    await guest.sh(`kill -KILL ${control.adapterPid}`);
    assert.equal((await host.endingOf("control")).cause, "exited");
  });
}

/** Where systemd signals the wrappers too, the host is made to hear of its agent's end first. */
function stopIsRecorded({ signalsWrappers, killsDaemons = true }) {
  test("the record says that systemd stopped the unit, and what became of a kept daemon", async () => {
    const daemon = await host.startDaemon("last");
    await host.call("close", "last");
    await host.say("stopped", "a");
    await guest.sh(`: > ${host.folder}/tree/agent.log`);
    if (signalsWrappers) await guest.sh(`touch ${host.folder}/slow`);
    await host.stopUnit();
    if (killsDaemons)
      await eventually("it is gone", async () => !(await exists(`/proc/${daemon}`)));

    const { leases } = JSON.parse(await host.cli("history --json"));
    const [last, stopped] = ["last", "stopped"].map((key) =>
      leases.find((l) => l.sessionKey === key),
    );
    assert.equal(stopped.ending.cause, "shutdown");
    assert.equal(stopped.ending.reason, `systemd stopped ${host.home.split("/").at(-1)}`);
    assert.match(await agentLog(), signalsWrappers ? /SIGTERM/ : /^(input ended\n?)+$/);
    assert.deepEqual(last.spared, [{ pid: daemon, name: "perl", hasEnded: killsDaemons }]);
    if (!killsDaemons) await guest.sh(`kill ${daemon}`);
    await nothingIsLeft();
  });
}

function timeStarts() {
  test("a start with a limit, beside one without", async (t) => {
    const [without, limited] = await host.call("timeStarts", [{}, LIMITS], 3);
    t.diagnostic(`under emulation: ${without} ms with no limit, ${limited} ms with one`);
    assert.deepEqual(await host.call("problems"), []);
    await nothingIsLeft();
  });
}

from("a user service like OpenClaw's", OPENCLAW, () => {
  kernelEnforces({ inScope: true });
  timeStarts();
  oomKillIsNamed();
  stopIsRecorded({ signalsWrappers: false });
});

from("a delegated user service with a MemoryMax of its own", CAPPED_AND_DELEGATED, () => {
  hasCgroup({ inScope: false });

  test("swap is no way around the cap, and nor is a memfd", async (t) => {
    await guest.sh("swapon /dev/vdc");
    t.after(() => guest.sh("swapoff /dev/vdc"));
    await assertHogGoes(misbehave("spike", 2 * CAP_MIB));
    await assertHogGoes(misbehave("memfd", 2 * CAP_MIB));
  });

  test("a process that has moved itself out of the cgroup is still counted", async () => {
    const { cause } = await offendAlone(
      misbehave("leave", 2 * CAP_MIB, `${host.home}/acpx-host/cgroup.procs`),
    );
    assert.equal(cause, "memory");
  });

  test("an agent that is itself the hog is ended", async () => {
    await host.say("swollen", "before");
    await host.say("swollen", `swell ${2 * CAP_MIB}`).catch(() => {});
    const { cause, peakMemoryBytes } = await host.endingOf("swollen");
    assert.equal(cause, "memory");
    assertUnderCap(peakMemoryBytes);
  });

  test("a file larger than the cap can be read, and its cache is not counted as use", async () => {
    await host.say("neighbour", runPrompt(misbehave("read", 3 * CAP_MIB, `${host.folder}/read`)));
    await eventually("it has been read", () => exists(`${host.folder}/read`));
    const { memoryBytes, peakMemoryBytes, lease } = await host.call("findSession", "neighbour");
    assert.equal(lease.state, "open");
    assert.ok(memoryBytes < (CAP_MIB / 2) * MIB && peakMemoryBytes > 0.9 * CAP_MIB * MIB);
  });

  test("a terminal shares the cgroup and counts once, and configure changes the cap", async () => {
    await host.say("offender", terminalPrompt(misbehave("spike", 80, `${host.folder}/filled`)));
    await eventually("it holds its memory", () => exists(`${host.folder}/filled`));
    const leases = await host.leasesOf("offender");
    const [agent, terminal] = leases.slice(-2);
    assert.equal(await host.cgroupOf(terminal.adapterPid), agent.cgroup);
    const { memoryBytes } = await host.call("findSession", "offender");
    assert.ok(memoryBytes > 80 * MIB && memoryBytes < 150 * MIB, `it uses ${memoryBytes}`);
    assert.match(await host.cli("ps offender"), /, peak 1\d\d MiB, /);

    await host.call("configure", { maxMemoryBytes: 64 * MIB });
    assert.equal((await host.endingOf("offender", leases.length - 1)).cause, "memory");
    assert.equal((await host.leasesOf("offender")).at(-2).state, "open");
    await host.call("configure", LIMITS);
  });

  stopIsRecorded({ signalsWrappers: false });
});

from("a system service with Delegate=yes", DELEGATED, () => {
  kernelEnforces({ inScope: false });
  timeStarts();
  oomKillIsNamed();
  stopIsRecorded({ signalsWrappers: true });
});

// OpenClaw would take many minutes to start under emulation, so this host has the plugin's option.
// OpenClaw stops itself only if its own cgroup is the one that systemd names for its unit.
for (const [title, place, enforcedBy] of [
  ["a Gateway in the unit that operating.md recommends", RECOMMENDED, "cgroup"],
  [
    "a Gateway in a system service with Delegate=yes",
    { ...DELEGATED, name: "gateway" },
    "sampling",
  ],
]) {
  const { divideCgroup } = readConfig({}, { stateDir: "/", config: {} }).options;
  const cases = () =>
    test(`stays in its unit's own cgroup, and its limits are enforced by ${enforcedBy}`, async () => {
      await host.say("limited", "a");
      assert.equal(host.limits.enforcedBy, enforcedBy);
      assert.doesNotMatch(host.limits.remedy ?? "", /Delegate/);
      assert.equal(await host.cgroupOf(host.pid), host.home);
      assert.ok(host.home.endsWith(`/${place.name}.service`), host.home);
      const [{ cgroup = host.home, adapterPid }] = await host.leasesOf("limited");
      assert.equal(await host.cgroupOf(adapterPid), cgroup);
      assert.ok(
        cgroup.startsWith(`${dirname(host.home)}/`),
        "a limit on its slice covers the session",
      );
    });
  from(title, place, cases, { ...LIMITS, divideCgroup });
}

from("a system service without it", UNDELEGATED, () => {
  test("limits are sampled, and the one step to the kernel's is named", () => {
    assert.deepEqual(host.limits, {
      enforcedBy: "sampling",
      reason: "undelegated.service is not delegated",
      remedy: "Set Delegate=yes in undelegated.service.",
    });
  });

  test("a spike is stopped, once it has passed the cap", async () => {
    assert.equal((await offendAlone(misbehave("spike", 2 * CAP_MIB))).process.name, "perl");
  });

  test("memory in /dev/shm is not counted", async (t) => {
    t.after(() => guest.sh("rm -f /dev/shm/full"));
    await offend(misbehave("shm", CAP_MIB + 20, "/dev/shm/full"), () =>
      eventually("it is full", async () => {
        return Number(await guest.sh("stat -c %s /dev/shm/full || :")) > CAP_MIB * MIB;
      }),
    );
    assert.ok((await host.call("findSession", "offender")).memoryBytes < CAP_MIB * MIB);
  });

  test("a fork bomb is stopped", async () => {
    await host.call("close", "offender");
    assert.equal((await offendAlone(misbehave("bomb", 6))).stoppedBy, "maxProcesses");
  });

  oomKillIsNamed();
  stopIsRecorded({ signalsWrappers: true });
});

// Its host dies of the SIGHUP that comes with the stop, so there the watchdog writes the record.
from("a login shell", LOGIN, () => {
  kernelEnforces({ inScope: true });
  timeStarts();
  oomKillIsNamed();
  stopIsRecorded({ signalsWrappers: false, killsDaemons: false });
});

from("a user service that crashes", { ...OPENCLAW, name: "crashing" }, () => {
  test("a session that gets no scope is sampled, and that is reported", async (t) => {
    await guest.sh("mount --bind /bin/false /usr/bin/systemd-run");
    t.after(() => guest.sh("umount /usr/bin/systemd-run"));
    await host.provoke("unlucky", misbehave("spike", 2 * CAP_MIB));
    assert.equal((await host.stopsBeyond(0))[0].process.name, "perl");
    await host.call("close", "unlucky");
    const [{ reason }] = await host.call("problems");
    assert.match(reason, /enforced by sampling, since it got no cgroup: systemd-run failed/);
  });

  test("its agents get their grace periods, and nothing is left", async () => {
    await host.say("orphan", "a", "stubborn");
    const daemon = await host.startDaemon("orphan");
    await guest.sh(`: > ${host.folder}/tree/agent.log; kill -KILL ${host.pid}`);
    await nothingIsLeft();
    assert.equal(await agentLog(), "input ended\nSIGTERM");
    assert.equal(await exists(`/proc/${daemon}`), false);
  });
});

from("a login shell whose host crashes", { ...LOGIN, name: "crashing-login" }, () => {
  test("the watchdog frees a kept daemon, and the scope goes with that", async () => {
    const daemon = await host.startDaemon("orphan");
    const [{ cgroup }] = await host.leasesOf("orphan");
    await guest.sh(`kill -KILL ${host.pid}`);
    await eventually("its cgroup is gone", async () => !(await exists(cgroup)));
    await guest.sh(`kill ${daemon}`);
    await nothingIsLeft();
  });
});

const CAPPED = { kind: "user", name: "capped", settings: ["MemoryMax=1G"] };
from("a user service with a MemoryMax of its own", CAPPED, () => {
  test("a session stays under that limit, and the step to a cgroup is named", async () => {
    await host.say("inside", "a");
    assert.equal(await host.cgroupOf((await host.leasesOf("inside"))[0].adapterPid), host.home);
    assert.deepEqual(host.limits, {
      enforcedBy: "sampling",
      reason: "a scope would escape the memory.max of capped.service",
      remedy: "Set Delegate=yes in capped.service.",
    });
  });

  test("a crash is not taken for a stop, though systemd then stops the unit", async () => {
    await guest.sh(`kill -KILL ${host.pid}`);
    await eventually("the unit has stopped", async () => !(await exists(host.home)));
    assert.match(await host.cli("history"), /^ {2}its host died/m);
  });
});
