import { UNDER_SUPERVISOR, UNDER_WRAPPER } from "../ways.ts";

const SCRIPT = `
  set -e
  export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
  git config --global user.name test
  git config --global user.email test@example.com
  git config --global core.hooksPath "$PWD/hooks"
  git init --quiet --bare --initial-branch=main origin
  git init --quiet --initial-branch=main first
  cat > first/notes
  git -C first add notes
  git -C first commit --message "Add the notes"
  git -C first push --quiet ../origin main
  git clone --quiet --no-local origin second
  git -C second gc --quiet
  git -C second fsck
  git -C second log --format="%H %s"
  echo more >> second/notes
  git -C second diff --exit-code --stat`;

export const GIT = [
  {
    name: "git commits with a hook, pushes, clones and packs",
    ways: [UNDER_WRAPPER, UNDER_SUPERVISOR],
    async run(desk) {
      desk.write("hooks/pre-commit", "#!/bin/sh\necho the hook ran\n", 0o755);
      return { ...(await desk.run(["sh", "-c", SCRIPT], "a line\n")), files: desk.files("second") };
    },
    expected: { stderr: "the hook ran\n", status: 1, files: { notes: "a line\nmore\n" } },
  },
];
