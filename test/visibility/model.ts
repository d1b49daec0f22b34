import { createAgentToAgentPolicy } from "../../visibility/index.ts";

export const LEVELS = ["self", "tree", "agent", "all"] as const;
export const ACTIONS = ["list", "history", "send", "status"] as const;

export const A2A_ON = createAgentToAgentPolicy({ enabled: true });
export const A2A_OFF = createAgentToAgentPolicy({ enabled: false });

export const REQUESTER = "agent:main:main";
export const SEEDED = { seed: 20_260_906, numRuns: 3000 };
