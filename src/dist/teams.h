/* Teams: parts of the job that act as jobs of their own. While one is current, the rank, the size
 * and all collectives are that team's. */
#ifndef DPT_DIST_TEAMS_H
#define DPT_DIST_TEAMS_H

#include "dist/dist.h"

typedef struct dpt_world dpt_team;

/* Collective. The ranks of the current team that give the same `color`, from 0, form a new one, in
 * their present order. It lasts as long as the process, since freeing it would be collective. */
dpt_status dpt_team_split(int color, dpt_team **team);

/* Collective, when the job ends before the process. */
void dpt_team_free_all(void);

dpt_team *dpt_team_current(void);
bool dpt_team_is_whole_job(void);

/* Counts from 1 in each team, so that its ranks can number alike what they make together. */
int dpt_team_next_serial(void);

/* Not collective. Returns the team that was current. */
dpt_team *dpt_team_enter(dpt_team *team);

#endif
