"""The functions that Clerkwork itself gives a model, and the field by which it calls an agent."""

FINAL_ANSWER, LOAD_SKILL, REMEMBER, FORGET = "final_answer", "load_skill", "remember", "forget"
RUN_CODE = "run_code"
HAND_OFF = "hand_off"
FIND_FUNCTIONS = "find_functions"
MESSAGE = {"type": "string", "description": "What to say to the agent."}
