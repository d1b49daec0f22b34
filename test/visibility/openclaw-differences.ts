const agentInKey = (key) => /^agent:([^:]+):/i.exec(key.trim())?.[1].toLowerCase();
const from = (given) => given.requesterAgentId ?? agentInKey(given.requesterSessionKey);
const to = ({ row }) => row.agentId?.toLowerCase() ?? agentInKey(row.key);
const owners = ({ row }) => [row.ownerSessionKey, row.spawnedBy, row.parentSessionKey];
const isOwned = (given) => owners(given).includes(given.requesterSessionKey);
const isOwn = (given) => given.row.key === given.requesterSessionKey;
const isOwnedAcrossAgents = (given) => isOwned(given) && from(given) !== to(given);
const isChildKey = ({ row }) => /:(acp|subagent):/i.test(row.key);
const contradicts = (key, agentId) =>
  agentId && agentInKey(key) && agentInKey(key) !== agentId.toLowerCase();

/**
 * Named as in docs/visibility.md. A disagreement is excused only where `applies` holds and, if
 * `weAllow` is given, only in that direction.
 */
export const DIFFERENCES = [
  {
    name: "Owned cross-agent row under `agent`",
    weAllow: true,
    applies: (given) =>
      isOwnedAcrossAgents(given) && given.visibility === "agent" && !given.sandboxed,
  },
  {
    name: "Owned cross-agent row whose key is not `acp:` or `subagent:`",
    weAllow: true,
    applies: (given) =>
      isOwnedAcrossAgents(given) && !isChildKey(given) && given.visibility !== "self",
  },
  {
    name: "Sandboxed requester under `self`",
    weAllow: false,
    applies: (given) => given.sandboxed && given.visibility === "self" && isOwned(given),
  },
  {
    name: "Main session under `tree`, given `mainSessionKey`",
    weAllow: false,
    applies: (given) =>
      given.mainSessionKey === given.requesterSessionKey &&
      from(given) === to(given) &&
      (given.visibility === "tree" || given.sandboxed),
  },
  { name: "Incognito key", weAllow: true, applies: ({ row }) => row.key.includes(":incognito-") },
  { name: "The key `current`", weAllow: false, applies: ({ row }) => row.key === "current" },
  {
    name: "Agent id that contradicts the key",
    applies: ({ row, requesterSessionKey, requesterAgentId }) =>
      contradicts(row.key, row.agentId) || contradicts(requesterSessionKey, requesterAgentId),
  },
  {
    name: "Own or owned row when an agent is unknown",
    weAllow: true,
    applies: (given) => (isOwn(given) || isOwned(given)) && !(from(given) && to(given)),
  },
  {
    name: "Agent in a key with characters outside `a-z0-9_-`",
    applies: ({ row }) => /[^\w-]/.test(agentInKey(row.key) ?? ""),
  },
  {
    name: "White space around a key",
    weAllow: true,
    applies: (given) => owners(given).includes(` ${given.requesterSessionKey} `),
  },
  {
    name: "Blank requester or row key",
    weAllow: false,
    applies: ({ row, requesterSessionKey }) => row.key === "" || requesterSessionKey === "",
  },
  { name: "Unknown level", weAllow: false, applies: ({ visibility }) => visibility === "unknown" },
  {
    name: "`enabled` not set",
    weAllow: false,
    applies: (given) =>
      given.agentToAgent.enabled === undefined &&
      given.visibility === "all" &&
      from(given) !== to(given),
  },
];
