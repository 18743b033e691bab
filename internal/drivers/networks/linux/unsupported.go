//go:build !linux

package linux

import (
	"errors"

	"go.uber.org/zap"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// Driver exists only on Linux.
type Driver struct{ fabric.Networks }

// New fails: the gateway needs Linux.
func New(Settings, *zap.Logger) (*Driver, error) {
	return nil, errors.New("the linux network manager runs only on Linux")
}
