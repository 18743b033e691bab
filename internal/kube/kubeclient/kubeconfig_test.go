package kubeclient_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/metalbus/metalbus/internal/kube/kubeclient"
)

const kubeconfig = `current-context: a
preferences: {of-another-tool: 1}
contexts:
  - {name: a, context: {cluster: a, user: a, namespace: rack}}
  - {name: b, context: {cluster: b, misspelt: 1}}
clusters:
  - {name: a, cluster: {server: "https://127.0.0.1:1", extensions: [{name: tool, extension: {any: 1}}]}}
users:
  - {name: a, user: {token: hunter2}}
`

func connect(t *testing.T, text string) (*kubeclient.Client, error) {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return kubeclient.New(kubeclient.Settings{KubeconfigFile: path})
}

func TestWhatIsForOtherToolsIsLeftAlone(t *testing.T) {
	for _, text := range []string{kubeconfig, "\ufeff" + strings.ReplaceAll(kubeconfig, "\n", "\r\n")} {
		client, err := connect(t, text)
		require.NoError(t, err)
		require.Equal(t, "rack", client.Namespace)
	}
}

func TestWhatBearsOnOurConnectionIsUsedOrRefusedByName(t *testing.T) {
	for want, slip := range map[string][2]string{
		`unknown field "namspace"`:        {"namespace", "namspace"},
		`unknown field "ca-file"`:         {"server:", "ca-file: ca.pem, server:"},
		`unknown field "bearer"`:          {"token", "bearer"},
		"namespace belongs under context": {", namespace: rack}", "}, namespace: rack"},
		`there is no user "c"`:            {"user: a", "user: c"},
		`there is no cluster "c"`:         {"cluster: a", "cluster: c"},
		`there is no context "c"`:         {"context: a", "context: c"},
		"gives no current-context":        {"current-context", "currentContext"},
		"token: is used only":             {"https", "http"},
		"client-key: has no use":          {"token:", "client-key-data: aaaa, token:"},
	} {
		_, err := connect(t, strings.Replace(kubeconfig, slip[0], slip[1], 1))
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
