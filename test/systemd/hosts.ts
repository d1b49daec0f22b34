/** The ways in which an ordinary user's host is started in the guest. */
import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { inPackage } from "../support/paths.ts";
import { runPrompt } from "../support/sessions.ts";
import { until } from "../support/wait.ts";

const GUEST_FILES = "/opt/package/test/systemd/guest";
const AS_USER = "setpriv --reuid=1000 --regid=1000 --init-groups env HOME=/home/tester";
const USER_SYSTEMCTL = `${AS_USER} XDG_RUNTIME_DIR=/run/user/1000 systemctl --user`;
const CACHE = "NODE_COMPILE_CACHE=/home/tester/compiled";
const USER_UNITS = "/etc/systemd/user";

export const OPENCLAW_SETTINGS = ["KillMode=mixed", "OOMPolicy=continue", "TimeoutStopSec=330"];

export function readRecommendedDropIn() {
  return /^```ini\n(.*?)^```/ms.exec(readFileSync(inPackage("docs/operating.md"), "utf8"))[1];
}

export const misbehave = (...words) => [
  "perl",
  `${GUEST_FILES}/misbehave.pl`,
  ...words.map(String),
];

/** Emulation is slow, and each look takes time from what it waits for. */
export const eventually = (what, check) =>
  until(what, async () => (await check()) || setTimeout(300), 120_000);

const writeFile = (path, text) =>
  `mkdir -p "$(dirname ${path})"; cat > ${path} <<'END'\n${text}\nEND`;

function service({ unit, command, settings = [], dropIn }, systemctl, folder) {
  const start = [
    writeFile(`${folder}/${unit}`, ["[Service]", `ExecStart=${command}`, ...settings].join("\n")),
    ...(dropIn ? [writeFile(`${folder}/${unit}.d/override.conf`, dropIn)] : []),
    `${systemctl} daemon-reload; ${systemctl} start ${unit}`,
  ];
  return { start: start.join("\n"), stop: () => `${systemctl} stop ${unit}` };
}

const KINDS = {
  user: (plan) => service(plan, USER_SYSTEMCTL, USER_UNITS),
  system: ({ settings = [], ...plan }) =>
    service(
      { ...plan, settings: ["User=tester", ...settings] },
      "systemctl",
      "/etc/systemd/system",
    ),
  login: ({ command }) => ({
    start: `systemd-run --quiet runuser --login tester --command 'exec ${command}'`,
    stop: (home) => `systemctl stop "$(basename ${home})"`,
  }),
};

export async function startHost(guest, { name, kind, ...plan }, options) {
  const folder = `/opt/hosts/${name}`;
  const command = `/usr/bin/env ${CACHE} node ${GUEST_FILES}/host.mjs ${folder}`;
  const { start, stop } = KINDS[kind]({ ...plan, unit: `${name}.service`, command });
  await guest.sh(`${writeFile(`${folder}/options.json`, JSON.stringify(options))}
    chown -R tester: ${folder}; loginctl enable-linger tester; systemctl start user@1000.service
    ${start}`);

  const call = (...request) => guest.call(`${folder}/socket`, ...request);
  const about = await eventually("the host answers", () =>
    call("about").catch(() => undefined),
  ).catch(async (cause) => {
    throw new Error(await guest.sh("journalctl --lines=40"), { cause });
  });
  const cgroupOf = (pid) => guest.sh(`echo /sys/fs/cgroup$(cut -d: -f3 /proc/${pid}/cgroup)`);
  const home = await cgroupOf(about.pid);
  const leasesOf = async (key) => (await call("listLeases")).filter((l) => l.sessionKey === key);

  return {
    ...about,
    folder,
    home,
    call,
    cgroupOf,
    leasesOf,
    say: (...words) => call("say", ...words),
    /** The session may be stopped before its agent has answered. */
    provoke: (key, command) => call("say", key, runPrompt(command)).catch(() => {}),
    endingOf: (key, index = 0) =>
      eventually(`${key} has ended`, async () => (await leasesOf(key))[index]?.ending),
    /** Resolves to the commands that a limit has stopped, once there are more than so many. */
    stopsBeyond: (count) =>
      eventually("a command has been stopped", async () => {
        const stops = (await call("stops")).slice(count).map(({ command }) => command);
        return stops.length > 0 && stops;
      }),
    /** Resolves to the pid of a daemon that asks to be kept. */
    async startDaemon(key, mebibytes = 0) {
      const note = `${folder}/${key}.daemon`;
      const daemon = ["env", "ACPX_LIFECYCLE_KEEP=1", ...misbehave("daemon", mebibytes, note)];
      await call("say", key, runPrompt(daemon));
      return eventually("the daemon runs", async () => Number(await guest.sh(`cat ${note} || :`)));
    },
    /** From a shell of the same user's, outside the host's unit. */
    cli: (words) =>
      guest.sh(`${AS_USER} ${CACHE} acpx-lifecycle ${words} --state-dir ${folder}/state`),
    node: (script) => guest.sh(`${AS_USER} ${CACHE} node -e '${script}'`),
    stopUnit: () => guest.sh(stop(home)),
  };
}
