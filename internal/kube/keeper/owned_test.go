package keeper

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestAFieldThatAnotherTookIsNotCovered(t *testing.T) {
	const fields = `{"f:replicas": {}, "f:nodeSelector": {}, "f:containers": {"k:{\"name\":\"api\"}": {".": {}, "f:name": {}, "f:image": {},
		"f:ports": {"k:{\"containerPort\":9750,\"protocol\":\"TCP\"}": {".": {}, "f:containerPort": {}, "f:protocol": {}}}}}}`
	value := map[string]any{"replicas": 2, "nodeSelector": map[string]any{"rack": "a"}, "containers": []any{map[string]any{
		"name": "api", "image": "x", "ports": []any{map[string]any{"containerPort": int64(9750), "protocol": "TCP"}},
	}}}
	for taken, want := range map[string]bool{"nothing": true, "f:replicas": false, "f:nodeSelector": false, "f:image": false, "api": false, "TCP": false} {
		var set map[string]any
		require.NoError(t, json.Unmarshal([]byte(strings.Replace(fields, taken, "f:other", 1)), &set))
		assert.Equal(t, want, covers(set, value), taken)
	}
}

func TestAConfigurationThatPodsCannotRunIsRefused(t *testing.T) {
	const nats = "nats: {urls: [tls://nats:4222], keyFile: /key}\n"
	assert.ErrorContains(t, checkConfig("", 9750), "nats.urls")
	assert.ErrorContains(t, checkConfig(nats+"http: {listen: ':9090'}", 9750), "http.listen")
	assert.ErrorContains(t, checkConfig(nats+"http: {listen: ':9750'}\nretention: soon", 9750), "retention")
	assert.ErrorContains(t, checkConfig(nats+"http: {listen: ':9750'}\njobs: {settings: {}}", 9750), "jobs.driver")
}

func TestADeploymentHasRolledOutOnlyWhenEveryPodIsNewAndAvailable(t *testing.T) {
	for status, want := range map[string]bool{
		`"observedGeneration": 7, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2`: true,
		`"observedGeneration": 6, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2`: false,
		`"observedGeneration": 7, "replicas": 3, "updatedReplicas": 2, "availableReplicas": 2`: false,
		`"observedGeneration": 7, "replicas": 2, "updatedReplicas": 1, "availableReplicas": 2`: false,
		`"observedGeneration": 7, "replicas": 2, "updatedReplicas": 2`:                         false,
	} {
		live := &unstructured.Unstructured{}
		require.NoError(t, live.UnmarshalJSON([]byte(`{"kind": "Deployment", "metadata": {"generation": 7}, "spec": {"replicas": 2}, "status": {`+status+`}}`)))
		assert.Equal(t, want, rolledOut(live), status)
	}
}
