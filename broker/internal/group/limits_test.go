package group

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/rillog/rillog"
)

func TestAJoinIsTakenAtEachLimitAndRefusedJustPastIt(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	overhead := newScript(t, Config{}).m.candidate(Join{ClientID: "client", ClientHost: "192.0.2.1", Protocols: []Protocol{{Name: "range"}}}).size()
	for name, c := range map[string]struct {
		edit func(j *Join, past int)
		want error
		says string
	}{
		"shortest session": {func(j *Join, past int) { j.SessionTimeout = 6*time.Second - time.Duration(past) }, rillog.ErrInvalidSessionTimeout, "6s"},
		"longest session":  {func(j *Join, past int) { j.SessionTimeout = 30*time.Minute + time.Duration(past) }, rillog.ErrInvalidSessionTimeout, "30m"},
		"protocols":        {func(j *Join, past int) { offering(slices.Repeat([]string{"p"}, 64+past)...)(j) }, rillog.ErrInvalidRequest, "64"},
		"protocol name":    {func(j *Join, past int) { offering(text(1024 + past))(j) }, rillog.ErrInvalidRequest, "1024"},
		"protocol type":    {func(j *Join, past int) { j.ProtocolType = text(1024 + past) }, rillog.ErrInvalidRequest, "protocol type"},
		"instance id":      {func(j *Join, past int) { instance(text(1024 + past))(j) }, rillog.ErrInvalidRequest, "1024"},
		"metadata":         {func(j *Join, past int) { j.Protocols[0].Metadata = make([]byte, 6<<20-overhead+past) }, rillog.ErrGroupMaxSizeReached, "6291456"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t, Config{})
			err := s.join("", func(j *Join) { c.edit(j, 1) }).failure()
			require.ErrorIs(t, err, c.want)
			require.ErrorContains(t, err, c.says)
			s.join("", func(j *Join) { c.edit(j, 0) }).ok()
		})
	}
}

func TestAGroupHasAThousandMembersByDefault(t *testing.T) {
	s := newScript(t, Config{InitialRebalanceDelay: time.Second})
	for range 1000 {
		require.False(t, s.join("").given)
	}
	require.ErrorIs(t, s.join("").failure(), rillog.ErrGroupMaxSizeReached)
}

func TestALongClientIDIsCut(t *testing.T) {
	for _, n := range []int{255, 256} {
		require.Len(t, newScript(t, Config{}).m.candidate(Join{ClientID: strings.Repeat("c", n)}).clientID, 255)
	}
}

func TestAssignmentsMayFillTheirLimit(t *testing.T) {
	s := newScript(t, Config{})
	j := s.join("").ok()
	req := Sync{Membership: claim(j), Assignments: map[string][]byte{j.MemberID: make([]byte, 6<<20)}}
	ask(s, func(reply func(Synced, error)) { s.m.sync(req, reply) }).ok()
}

func TestACommitMayFillItsLimitsButNotPassThem(t *testing.T) {
	s := newScript(t, Config{})
	require.Equal(t, []error{rillog.ErrOffsetMetadataTooLarge}, s.send(manyOffsets(1, strings.Repeat("x", 4097))).ok())
	s.send(manyOffsets(1, strings.Repeat("x", 4000))).ok()
	empty := len(s.log[0].Key) + len(s.log[0].Value) - 4000

	full := manyOffsets(6<<20/4096, strings.Repeat("x", 4096-empty))
	require.NoError(t, errors.Join(s.send(full).ok()...))
	full.Offsets[0].Metadata += "x"
	require.ErrorIs(t, s.send(full).failure(), rillog.ErrInvalidCommitOffsetSize)
	require.Equal(t, []error{nil}, s.send(manyOffsets(1, strings.Repeat("x", 4096))).ok())
}
