package cluster

import (
	"encoding/json"

	"github.com/rillog/rillog/partition"
	"github.com/rillog/rillog/partition/topicconfig"
)

// Roles is the body of LeaderAndIsr. Its JSON spells a Config once for all the
// neighbouring roles that share it, and they share it again when decoded.
type Roles []partition.Role

type roleRun struct {
	Config *topicconfig.Config `json:"Config"`
	Roles  []partition.Role    `json:"Roles"`
}

// MarshalJSON implements json.Marshaler.
func (rs Roles) MarshalJSON() ([]byte, error) {
	var runs []roleRun
	for _, role := range rs {
		if len(runs) == 0 || runs[len(runs)-1].Config != role.Config {
			runs = append(runs, roleRun{Config: role.Config})
		}
		run := &runs[len(runs)-1]
		role.Config = nil
		run.Roles = append(run.Roles, role)
	}
	return json.Marshal(runs)
}

// UnmarshalJSON implements json.Unmarshaler.
func (rs *Roles) UnmarshalJSON(data []byte) error {
	var runs []roleRun
	if err := json.Unmarshal(data, &runs); err != nil {
		return err
	}
	*rs = nil
	for _, run := range runs {
		for _, role := range run.Roles {
			role.Config = run.Config
			*rs = append(*rs, role)
		}
	}
	return nil
}
