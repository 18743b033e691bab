package validate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFullBudgetRefusesOnlyWhatGrows(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", "{metadata: {annotations: {k: long}}, spec: {"+noop+", deletionProtection: true}}")
	w.Limits = &limits{quota: 10, used: 2 << 20, budget: 1 << 20}
	for what, data := range map[string]string{
		"instance a": "metadata: {annotations: {k: longer}}",
		"instance b": "spec: {" + noop + "}",
		"secret s":   "spec: {data: {k: v}}",
	} {
		refused := w.apply(what, data)
		assert.Equal(t, []string{"data QuotaExceeded"}, faults(refused), what)
		assert.Contains(t, refused.Problems[0].Message, "ask the operator to raise the Tenant's spec.storageBytes")
	}
	w.must("instance a", "metadata: {annotations: {k: same}}")
	w.must("instance a", "spec: {"+noop+", runStrategy: Halted}")
	w.must("instance a", "spec: {"+noop+", deletionProtection: false}")
	w.operator = true
	assert.Equal(t, []string{"data QuotaExceeded"}, faults(w.apply("instance member", "spec: {"+noop+"}")), "pools ask as the operator")
	w.must("instance a", "spec: {"+noop+", restartTrigger: 1}")
	w.operator = false
	assert.Empty(t, w.delete("instance a", "").Problems)
}

func TestFullDiskTakesOnlyWhatLeadsToADeletion(t *testing.T) {
	w := newWorld(t)
	w.must("instance a", "spec: {"+noop+", deletionProtection: true}")
	w.Limits = &limits{quota: 10, budget: 1 << 20, diskFull: true}
	assert.Equal(t, []string{"data QuotaExceeded"}, faults(w.apply("instance a", "spec: {"+noop+", runStrategy: Halted}")))
	w.must("instance a", "spec: {"+noop+", deletionProtection: false}")
	assert.Empty(t, w.delete("instance a", "").Problems)
	w.operator = true
	w.must("instance b", "spec: {"+noop+"}")
}

func TestStorageBytesIsAtLeastAMebibyte(t *testing.T) {
	w := newWorld(t)
	for _, bytes := range []string{"-1", "64"} {
		assert.Equal(t, []string{"spec.storageBytes Invalid"}, faults(w.apply("tenant demo", "spec: {storageBytes: "+bytes+"}")))
	}
}

func TestWithoutImagePrefixesNoNewInstallIsAllowed(t *testing.T) {
	w := newWorld(t)
	const spec = "hostType: small, "
	w.must("instance old", "spec: {"+spec+image+"}")
	w.ImagePrefixes = nil
	refused := w.apply("instance new", "spec: {"+spec+`image: {url: "http://a.example/a.qcow2", checksum: "http://a.example/SUMS"}}`)
	assert.Equal(t, []string{"spec.image.url Forbidden", "spec.image.checksum Forbidden"}, faults(refused))
	assert.Contains(t, refused.Problems[0].Message, "api.imagePrefixes")
	w.must("instance old", "spec: {"+spec+image+", runStrategy: Halted}")
	assert.Empty(t, w.delete("instance old", "").Problems)
}
