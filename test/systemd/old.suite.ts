/** systemd 247, of Debian 11. Like Ubuntu 22.04's, it has no OOMPolicy for a scope. */
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { misbehave, OPENCLAW_SETTINGS, startHost } from "./hosts.ts";
import { bootGuest } from "./machine.ts";

let guest;
let host;
before(async () => {
  guest = await bootGuest("bullseye");
  const place = { name: "openclaw", kind: "user", settings: OPENCLAW_SETTINGS };
  host = await startHost(guest, place, { maxMemoryBytes: 160 * 2 ** 20 });
});
after(() => guest?.stop());

/** Only this check of the doctor's, since the others take minutes under emulation. */
const doctorOnLimits = () =>
  host.node(`import("/opt/package/dist/cli/doctor.js")
    .then(({ checkLimits }) => checkLimits("${host.folder}/state"))
    .then(({ finding }) => console.log(finding))`);

test("a session gets a scope, and the kernel holds it to its cap", async () => {
  await host.say("offender", "before");
  const [{ cgroup, adapterPid }] = await host.leasesOf("offender");
  assert.deepEqual(await host.call("problems"), []);
  assert.equal(await host.cgroupOf(adapterPid), cgroup);

  await host.provoke("offender", misbehave("spike", 1000));
  assert.equal((await host.stopsBeyond(0))[0].cause, "memory");
  assert.equal(await host.say("offender", "after"), "before;after;");
});

test("doctor says that the kernel enforces only after a scope has worked", async () => {
  assert.match(await doctorOnLimits(), /by the kernel.*A trial scope worked/);
  await guest.sh("mount --bind /bin/false /usr/bin/systemd-run");
  assert.match(await doctorOnLimits(), /by sampling, because a trial scope could not be made/);
});
