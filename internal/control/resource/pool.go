package resource

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/metalbus/metalbus/pkg/api"
)

// PoolOf gives the pool that the instance is a member of, or nil.
func PoolOf(i *api.Instance) *api.OwnerRef {
	if i == nil || i.Metadata.Owner == nil || i.Metadata.Owner.Kind != api.KindOf(&api.InstancePool{}).Name {
		return nil
	}
	return i.Metadata.Owner
}

// MemberIndex gives a member's number in its pool. One that an earlier release
// made has it only at the end of its name.
func MemberIndex(i *api.Instance) int {
	if index := i.Metadata.Owner.Index; index > 0 {
		return index
	}
	index, _ := strconv.Atoi(i.Metadata.Name[strings.LastIndex(i.Metadata.Name, "-")+1:])
	return index
}

// InstallDigest is the same for specs that put the same on a host.
func InstallDigest(spec *api.InstanceSpec) string {
	encoded, _ := json.Marshal(Installed(spec)) // it has only plain values
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}
