package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rillog/rillog/test/manual"
)

func TestTheDocumentedConsumerPropertiesAreTheRealOnes(t *testing.T) {
	names := manual.Properties(t, "cmd/rillog/consume_settings.go")
	assert.Empty(t, manual.CheckNames(manual.Read(t, "docs/settings.md"), names, setConsumer))
}
