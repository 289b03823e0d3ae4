package names_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluiceflow/sluice/internal/names"
)

func TestScheduleIDsAreASCII(t *testing.T) {
	assert.Equal(t, "sluice:my shop::schedule:a+b", names.Project("my shop").ScheduleID("a+b"))

	project := names.Project("données")
	id := project.ScheduleID("prüfen +1")
	assert.Equal(t, "sluice:donn%C3%A9es::schedule:pr%C3%BCfen +1", id)
	flow, ours := project.ScheduledFlow(id)
	assert.True(t, ours)
	assert.Equal(t, "prüfen +1", flow)
	_, ours = names.Project("other").ScheduledFlow(id)
	assert.False(t, ours)
}
