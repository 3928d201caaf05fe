package controller

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReplicaIsNeverSentARoleWhileItsDeletionIsUnderWay(t *testing.T) {
	var p replicaPhase
	assert.False(t, p.advance(deletionSuccessful), "an answer to no order counts for nothing")
	assert.True(t, p.moveToward(true, true))
	assert.False(t, p.moveToward(true, true), "the role is not sent twice")
	assert.False(t, p.advance(deletionStarted), "it must go offline first")

	assert.True(t, p.moveToward(false, true))
	assert.False(t, p.moveToward(true, true))
	assert.Equal(t, deletionStarted, p)

	p.interrupt()
	assert.False(t, p.moveToward(false, false))
	assert.Equal(t, deletionIneligible, p)
	assert.True(t, p.moveToward(false, true), "the order is repeated")
	assert.True(t, p.advance(deletionSuccessful))
	assert.False(t, p.moveToward(false, true))
	assert.True(t, p.moveToward(true, true))
	assert.Equal(t, replicaOnline, p)
}

func TestAPartitionGoesOfflineBeforeItEndsAndTakesNoStateAfter(t *testing.T) {
	p := partitionNew
	p.advance(partitionOnline, partitionNonexistent)
	assert.Equal(t, partitionOnline, p)
	p.advance(partitionOffline, partitionNonexistent, partitionOnline, partitionOffline)
	assert.Equal(t, partitionNonexistent, p)
}
