/* A branch predictor: two-bit counters by address and history, last targets, and a return stack. */
#include "pmu.h"

enum { TABLE_SIZE = 1 << 14, HISTORY_MASK = 0xff, RETURN_DEPTH = 32 };

struct predictor {
	uint8_t confidence[TABLE_SIZE];
	uint64_t targets[TABLE_SIZE];
	uint64_t returns[RETURN_DEPTH];
	unsigned int history, depth;
};

struct predictor *predictor_new(void)
{
	return g_new0(struct predictor, 1);
}

static bool missed_direction(struct predictor *predictor, uint64_t ip, bool taken)
{
	uint8_t *confidence = &predictor->confidence[(ip ^ predictor->history << 6) % TABLE_SIZE];
	bool predicted = *confidence >= 2;

	*confidence = CLAMP(*confidence + (taken ? 1 : -1), 0, 3);
	predictor->history = (predictor->history << 1 | taken) & HISTORY_MASK;
	return predicted != taken;
}

static bool missed_target(struct predictor *predictor, uint64_t ip, uint64_t target)
{
	uint64_t *predicted = &predictor->targets[ip % TABLE_SIZE];
	bool missed = *predicted != target;

	*predicted = target;
	return missed;
}

bool predictor_missed(struct predictor *predictor, const struct retired *branch)
{
	enum branch kind = branch->instruction->branch;

	if (kind == BRANCH_CALL || kind == BRANCH_INDIRECT_CALL)
		predictor->returns[predictor->depth++ % RETURN_DEPTH] =
			branch->ip + branch->instruction->size;
	switch (kind) {
	case BRANCH_CONDITIONAL:
		return missed_direction(predictor, branch->ip, branch->taken);
	case BRANCH_INDIRECT_CALL:
	case BRANCH_INDIRECT_JUMP:
		return missed_target(predictor, branch->ip, branch->next.ip);
	case BRANCH_RETURN:
		return predictor->returns[--predictor->depth % RETURN_DEPTH] != branch->next.ip;
	default:
		return false;
	}
}
