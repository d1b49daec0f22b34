/** The programs that cannot be run here. `test:workloads` has those that can. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { ProcessTable } from "../../platform/table.ts";
import { findKept } from "../../wrapper/keep/index.ts";
import { APPLICATION, SHARED_PROGRAMS } from "../../wrapper/keep/shared.ts";
import { inPackage } from "../support/paths.ts";

const SESSION = 10;
const CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome";
const EDITOR = "/Applications/TextEdit.app/Contents/MacOS/TextEdit";
const detached = { sessionId: 20 };
const USER = { HOME: "/home/a", DISPLAY: ":0" };
const having = (...more) => ({ environment: [...more, "HOME=/home/a"] });

function keptAmong(commands, rule = {}) {
  const members = commands.map(([line, { environment = [], ...traits } = {}], index) => {
    const argv = line.split(/ (?=-|[a-z/])/);
    const details = { executable: argv[0].replace(/:$/, ""), argv, environment };
    return {
      pid: 20 + index,
      birth: "5",
      parentPid: 1,
      name: "x",
      sessionId: SESSION,
      details,
      ...traits,
    };
  });
  const table = new ProcessTable(
    [{ pid: 2, birth: "1", parentPid: 1, name: "self" }, ...members],
    2,
  );
  return findKept(table, members, { adapterSession: SESSION, user: USER, ...rule }).size;
}

for (const { line, traits, rule, beside = [], kept } of [
  { line: "/usr/lib/firefox-esr/firefox-esr https://example.com", kept: 1 },
  { line: `${CHROME} --profile-directory=Default`, kept: 1 },
  {
    line: "/opt/brave.com/brave/brave",
    beside: [["/opt/chrome_crashpad_handler --database=/x"]],
    kept: 2,
  },
  { line: "/opt/chrome_crashpad_handler --database=/x", kept: 0 },
  { line: "/usr/bin/firefox -profile /tmp/own", kept: 0 },
  { line: "/usr/bin/firefox --headless", kept: 0 },
  { line: "/usr/bin/firefox", traits: { environment: ["MOZ_HEADLESS=1"] }, kept: 0 },
  { line: `${CHROME} --remote-debugging-pipe`, kept: 0 },
  { line: "/usr/lib/chromium/chromium --type=renderer", kept: 0 },
  { line: "/usr/bin/firefox", rule: { adapterPid: 20 }, kept: 0 },
  { line: "/usr/bin/firefox", rule: { keepShared: false }, kept: 0 },
  { line: "ssh: /tmp/socket [mux]", traits: detached, beside: [["ssh -W host:22 jump"]], kept: 2 },
  { line: "/usr/bin/ssh -f -N -L 80:host:80 host", traits: detached, kept: 0 },
  { line: "/usr/bin/git maintenance run --auto --quiet --detach", traits: detached, kept: 1 },
  { line: "/usr/bin/git gc", traits: detached, kept: 0 },
  { line: "/usr/bin/git gc --auto", traits: { sessionId: 2 }, kept: 0 },
  { line: "/usr/bin/adb logcat", traits: detached, kept: 0 },
  {
    line: "/usr/bin/java org.gradle.launcher.daemon.bootstrap.GradleDaemon",
    traits: detached,
    kept: 0,
  },
  { line: "/usr/bin/firefox", traits: having(), kept: 1 },
  { line: "/usr/bin/firefox", traits: having("HOME=/tmp/own"), kept: 0 },
  { line: "/usr/bin/firefox", traits: having("DISPLAY=:99"), kept: 0 },
  { line: "/app/firefox", traits: having("DISPLAY=:99.0", "FLATPAK_ID=a"), kept: 1 },
  { line: "/snap/firefox/firefox", traits: having("HOME=/home/a/snap/firefox/common"), kept: 1 },
  { line: "/usr/bin/firefox -P first", beside: [["/usr/bin/firefox -P second"]], kept: 1 },
  { line: "/opt/google/chrome", traits: having("XDG_CONFIG_HOME=/tmp/own"), kept: 0 },
  { line: "/usr/bin/emacs-gtk notes", traits: having("DISPLAY=:0.0"), kept: 1 },
  { line: "/usr/bin/emacs-gtk notes", traits: having("DISPLAY=:5"), kept: 0 },
  { line: "/usr/bin/emacs-gtk --batch", traits: having("DISPLAY=:0"), kept: 0 },
  { line: "/usr/bin/vim.gtk3 notes", traits: having("DISPLAY=:0"), kept: 0 },
  { line: "/usr/bin/vim.gtk3 -g notes", traits: having("DISPLAY=:0"), kept: 1 },
  { line: "/usr/bin/gedit", traits: having("DISPLAY=:0"), rule: { user: {} }, kept: 1 },
  { line: "/usr/bin/gedit", traits: having("DISPLAY=:0"), beside: [["/usr/bin/Xvfb"]], kept: 1 },
  { line: "/usr/bin/wl-copy", traits: having("WAYLAND_DISPLAY=wayland-0"), kept: 1 },
  { line: "/usr/bin/wl-copy", traits: having(), kept: 0 },
  { line: "/usr/share/code/code", traits: { ...detached, ...having("DISPLAY=:0") }, kept: 1 },
  {
    line: "/usr/share/code/code server.js",
    traits: { ...detached, ...having("DISPLAY=:0", "ELECTRON_RUN_AS_NODE=1") },
    kept: 0,
  },
  { line: EDITOR, traits: { startedBySystem: true }, kept: 1 },
  { line: EDITOR, traits: detached, kept: 0 },
  {
    line: "/bin/job",
    traits: { ...detached, environment: ["STY=7.pts"] },
    rule: { multiplexers: [] },
    kept: 1,
  },
  {
    line: "/bin/job",
    traits: { ...detached, environment: ["STY=7.pts"] },
    rule: { multiplexers: ["STY=7.pts"] },
    kept: 0,
  },
]) {
  test(`${line} is ${kept ? "spared" : "stopped"}, given ${JSON.stringify({ ...traits, ...rule })}`, () => {
    assert.equal(keptAmong([[line, traits], ...beside], rule), kept);
  });
}

test("the manual shows every row of the table", () => {
  const manual = readFileSync(inPackage("docs/guarantees.md"), "utf8").toLowerCase();
  const isMissing = ({ what }) => !manual.includes(what.replace(/,.*/, "").toLowerCase());
  assert.deepEqual([...SHARED_PROGRAMS, APPLICATION].filter(isMissing), []);
});
