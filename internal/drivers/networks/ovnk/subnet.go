package ovnk

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/metalbus/metalbus/internal/drivers/networks/fabric"
)

// primaryLabel must be on a namespace from its creation, or its pods join the cluster's default network.
const primaryLabel = "k8s.ovn.org/primary-user-defined-network"

// overlapText is in OVN-Kubernetes's refusal of a subnet that overlaps the
// cluster's pod, service, join or masquerade range.
const overlapText = "overlaps with already configured internal subnets"

func (d *Driver) namespaceOf(subnet, network string) object {
	return object{kind: namespaces, name: d.nameFor(subnet), stamps: stamps{subnetLabel: subnet, networkLabel: network}, labels: stamps{primaryLabel: ""}}
}

// networkOf selects the namespace by name, which no other can take as it could a label of ours.
func (d *Driver) networkOf(s fabric.Subnet) object {
	name := d.nameFor(s.ID)
	return object{kind: networks, name: name, stamps: stamps{subnetLabel: s.ID}, spec: fields{
		"namespaceSelector": fields{"matchLabels": fields{"kubernetes.io/metadata.name": name}},
		"network": fields{"topology": "Layer2", "layer2": fields{
			"role": "Primary", "subnets": []any{s.CIDR.String()}, "ipam": fields{"lifecycle": "Persistent"},
		}},
	}}
}

// EnsureSubnet closes the namespace before it has a network, and returns once OVN-Kubernetes has made that.
func (d *Driver) EnsureSubnet(ctx context.Context, s fabric.Subnet) error {
	namespace, network := d.namespaceOf(s.ID, s.Network.ID), d.networkOf(s)
	for _, o := range []object{namespace, closed(namespace.name, s.ID)} {
		if _, err := d.ensure(ctx, o); err != nil {
			return err
		}
	}
	return d.settle(ctx, func() error {
		found, err := d.ensure(ctx, network)
		if err != nil {
			return backoff.Permanent(err)
		}
		switch status, message := created(found); {
		case status == "True":
			return nil
		case status == "False" && strings.Contains(fmt.Sprint(message), overlapText):
			return backoff.Permanent(fmt.Errorf("OVN-Kubernetes refuses %s: %w: %s", network, fabric.ErrRangeReserved, message))
		case status == "False":
			return backoff.Permanent(fmt.Errorf("OVN-Kubernetes refuses %s: %s", network, message))
		}
		return fmt.Errorf("OVN-Kubernetes has not taken up %s; check that its cluster manager runs", network)
	})
}

func created(network *unstructured.Unstructured) (status, message any) {
	conditions, _, _ := unstructured.NestedSlice(network.Object, "status", "conditions")
	for _, entry := range conditions {
		if c, _ := entry.(fields); c["type"] == "NetworkCreated" {
			return c["status"], c["message"]
		}
	}
	return nil, nil
}

func (d *Driver) settle(ctx context.Context, check func() error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, 2*time.Second
	_, err := backoff.Retry(ctx, func() (any, error) { return nil, check() }, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(d.settleTimeout))
	return err
}

// RemoveSubnet fails while the namespace has a running pod or a volume claim, which would go with it.
func (d *Driver) RemoveSubnet(ctx context.Context, s fabric.Subnet) error {
	namespace, ours, err := d.find(ctx, d.namespaceOf(s.ID, s.Network.ID))
	if ours {
		err = d.checkUnused(ctx, namespace.GetName())
	}
	if err != nil {
		return err
	}
	network := d.networkOf(s)
	err = d.settle(ctx, func() error {
		found, ours, err := d.find(ctx, network)
		if !ours {
			return backoff.Permanent(err)
		}
		if err := d.delete(ctx, networks, found); err != nil {
			return backoff.Permanent(err)
		}
		return errors.New("OVN-Kubernetes has not let go of " + network.String())
	})
	if err != nil || !ours {
		return err
	}
	return d.delete(ctx, namespaces, namespace)
}

func (d *Driver) checkUnused(ctx context.Context, namespace string) error {
	running, err := d.cluster.Resource(pods).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
	if err != nil {
		return fmt.Errorf("list the pods of namespace %s: %w", namespace, err)
	}
	if len(running.Items) > 0 {
		return fmt.Errorf("the namespace %s still has pods, such as %s; delete them first", namespace, running.Items[0].GetName())
	}
	volumes, err := d.cluster.Resource(claims).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the volume claims of namespace %s: %w", namespace, err)
	}
	for _, claim := range volumes.Items {
		if claim.GetDeletionTimestamp() == nil {
			return fmt.Errorf("the namespace %s still has volume claims, such as %s; delete them first", namespace, claim.GetName())
		}
	}
	return nil
}
