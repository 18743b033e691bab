//go:build real

package ansible_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/drivers/jobs"
)

const play = "- hosts: all\n  gather_facts: false\n  tasks:\n"

func TestAnsibleEvaluatesNoTextInTheVariables(t *testing.T) {
	b := newBed(t)
	texts := map[string]any{
		"sum": "{{ 6 * 7 }}", "statement": "{% if true %}x{% endif %}", "comment": "a{# b #}", "{{ 1 + 1 }}": []any{"{{ inventory_hostname }}", 7.0, true, nil},
		"header": "#jinja2:variable_start_string:'<<',variable_end_string:'>>'\n<< 6 * 7 >> {{", "number": "010", "odd": "\"'\\ \u2028 grüezi\r\n",
	}
	inputs, err := json.Marshal(texts)
	require.NoError(t, err)
	status := b.end(b.launch(b.runner(), play+`
  - set_fact: {kept: "{{ metalbus }}", joined: "is {{ metalbus.sum }}"}
  - set_stats: {data: {kept: "{{ kept }}", joined: "{{ joined }}", own: "is {{ 6 * 7 }}"}}
`, string(inputs)), false)
	require.Nil(t, status.Failure)
	for name, want := range map[string]any{"kept": texts, "joined": "is {{ 6 * 7 }}", "own": "is 42"} {
		var got any
		require.Nil(t, status.Artifacts.Decode(name, &got))
		assert.Equal(t, want, got)
	}
}

func TestAnsibleNamesTheFailingTaskAndKeepsNoLog(t *testing.T) {
	b := newBed(t)
	status := b.end(b.launch(b.runner(), play+`
  - {name: Ignored, fail: {}, ignore_errors: true}
  - set_stats: {data: {_ansible_no_log: true, leases: []}}
  - {name: Log in, fail: {msg: hunter2}, no_log: true}
`, "{}"), false)
	require.NotNil(t, status.Failure)
	assert.Equal(t, `the job failed at the task "Log in"`, status.Failure.Summary())
	assert.NotContains(t, status.Failure.Error(), "hunter2")
	assert.Equal(t, jobs.ArtifactsHidden, status.Artifacts.Decode("leases", new(any)).Reason)
}

func TestAnsibleIsCanceledInMidTask(t *testing.T) {
	b := newBed(t)
	l := b.launch(b.runner(), play+"  - raw: touch begun; sleep 300\n", "{}")
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(b.settings.PlaybookDir, "begun"))
		return err == nil
	}, patience, poll)
	assert.Equal(t, jobs.Canceled, b.end(l, true).Failure.Reason)
}
