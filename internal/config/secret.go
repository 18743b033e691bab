package config

import (
	"fmt"
	"os"
	"strings"
)

// ReadSecret reads the setting <field>Env from the environment if variable is
// set, and otherwise <field>File. An editor's byte order mark and line end are dropped.
func ReadSecret(field, file, variable string) (string, error) {
	text := os.Getenv(variable)
	if variable == "" {
		data, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("%sFile: %w", field, err)
		}
		text = string(data)
	} else if text == "" {
		// The name is not repeated: the secret itself may have been put there.
		return "", fmt.Errorf("%sEnv: the environment variable that it names is not set", field)
	}
	return strings.TrimRight(strings.TrimPrefix(text, "\ufeff"), "\r\n"), nil
}
