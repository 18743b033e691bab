package kubeclient

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	v1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/metalbus/metalbus/internal/config"
)

// checkKubeconfig refuses what client-go would pass over in the context that is
// used, its cluster and its user. The other entries are for other tools.
func checkKubeconfig(source clientcmd.ClientConfig, s Settings) error {
	all, err := source.RawConfig()
	if err != nil {
		return err
	}
	name := cmp.Or(s.Context, all.CurrentContext)
	context := all.Contexts[name]
	switch named := cmp.Or(s.KubeconfigFile, os.Getenv(clientcmd.RecommendedConfigPathEnvVar)); {
	case context != nil:
	case name != "":
		return fmt.Errorf("there is no context %q", name)
	case named != "":
		// In a pod, client-go would turn to the pod's own cluster.
		return fmt.Errorf("%s gives no current-context; add one, or name a context in the settings", named)
	default:
		return nil
	}
	cluster, user := all.Clusters[context.Cluster], all.AuthInfos[context.AuthInfo]
	if cluster == nil {
		return fmt.Errorf("context %q: there is no cluster %q", name, context.Cluster)
	}
	if user == nil && context.AuthInfo != "" {
		return fmt.Errorf("context %q: there is no user %q", name, context.AuthInfo)
	}
	err = errors.Join(
		checkEntry(context.LocationOfOrigin, "context", name, &v1.Context{}),
		checkEntry(cluster.LocationOfOrigin, "cluster", context.Cluster, &v1.Cluster{}))
	if user != nil {
		err = errors.Join(err, checkEntry(user.LocationOfOrigin, "user", context.AuthInfo, &v1.AuthInfo{}))
	}
	return cmp.Or(err, checkCombination(cluster, cmp.Or(user, &clientcmdapi.AuthInfo{})))
}

// checkEntry reads one entry of a file again, strictly.
func checkEntry(file, kind, name string, into any) error {
	text, err := os.ReadFile(file)
	var sections map[string]json.RawMessage
	var entries []map[string]json.RawMessage
	if err != nil || yaml.Unmarshal(text, &sections) != nil || json.Unmarshal(sections[kind+"s"], &entries) != nil {
		return fmt.Errorf("%s has changed while it was read", file)
	}
	for _, entry := range entries {
		var given string
		if json.Unmarshal(entry["name"], &given) != nil || given != name {
			continue
		}
		body := entry[kind]
		delete(entry, "name")
		delete(entry, kind)
		for key := range entry {
			return fmt.Errorf("%s: %s %q: %s belongs under %s", file, kind, name, key, kind)
		}
		if err := config.Decode(body, into); err != nil {
			return fmt.Errorf("%s: %s %q: %w", file, kind, name, err)
		}
	}
	return nil
}

func checkCombination(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	hasCert := user.ClientCertificate != "" || len(user.ClientCertificateData) > 0
	var problems config.Problems
	problems.Refuse(!hasCert && (user.ClientKey != "" || len(user.ClientKeyData) > 0), "client-key: has no use without client-certificate")
	for _, key := range []struct {
		name  string
		given bool
	}{
		{"certificate-authority", cluster.CertificateAuthority != "" || len(cluster.CertificateAuthorityData) > 0},
		{"tls-server-name", cluster.TLSServerName != ""},
		{"client-certificate", hasCert},
		{"token", user.Token+user.TokenFile != ""},
		{"username", user.Username+user.Password != ""},
		{"exec", user.Exec != nil},
		{"auth-provider", user.AuthProvider != nil},
	} {
		problems.Refuse(key.given && !strings.HasPrefix(strings.ToLower(cluster.Server), "https://"), key.name+": is used only where server starts with https://")
	}
	return errors.Join(problems...)
}
