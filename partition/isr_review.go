package partition

import "time"

// committed stands for the life of a member that is in the ISR already.
const committed = -1

func patience(r Review) time.Duration { return min(time.Second, r.MaxLag/4) }
