// Command client makes the calls that docs/go-client.md describes: it creates an
// instance, finds it, stops it and deletes it. Run it beside `metalbus dev`:
//
//	go run ./examples/client
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/metalbus/metalbus/events"
	"github.com/metalbus/metalbus/pkg/api"
	"github.com/metalbus/metalbus/pkg/client"
)

var instances = api.KindOf(&api.Instance{})

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	settings, err := client.LoadContext(cmp.Or(os.Getenv("METALBUS_CONTEXT"), ".metalbus/context.json"))
	if err != nil {
		return err
	}
	c, err := client.Connect(settings)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
	defer cancel()

	web, err := create(ctx, c)
	if err != nil {
		return err
	}
	fmt.Println("ready at", web.Status.PrimaryAddress)
	cursor, err := list(ctx, c)
	if err != nil {
		return err
	}
	if err := stop(ctx, c, web.Metadata.Name, cursor); err != nil {
		return err
	}
	return remove(ctx, c, web)
}

func create(ctx context.Context, c *client.Client) (*api.Instance, error) {
	web := &api.Instance{Spec: api.InstanceSpec{HostType: "small", Image: &api.Image{Name: "debian-13"}}}
	web.Metadata.Name = "from-go"
	web.Metadata.Labels = map[string]string{"app": "example"}

	outcome, err := c.Apply(ctx, web, client.CreateOnly())
	if client.HasCode(err, events.CodeConflict) {
		return nil, fmt.Errorf("the name is taken: %w", err)
	} else if err != nil {
		return nil, err
	}
	ready, err := c.Wait(ctx, client.GoalOf(outcome))
	if err != nil {
		return nil, err
	}
	return ready.(*api.Instance), nil
}

func list(ctx context.Context, c *client.Client) (cursor string, err error) {
	items, cursor, err := c.List(ctx, instances, client.ListOptions{Labels: map[string]string{"app": "example"}})
	for _, item := range items {
		instance := item.Object.(*api.Instance)
		fmt.Println(instance.Metadata.Name, "is", instance.Status.Phase)
	}
	return cursor, err
}

func stop(ctx context.Context, c *client.Client, name, cursor string) error {
	if _, err := c.Act(ctx, instances, name, events.ActionRequest{Action: "stop"}); err != nil {
		return err
	}
	for event, err := range c.Watch(ctx, client.Filter{Kind: instances, Name: name, Cursor: cursor}) {
		if err != nil {
			return err
		}
		fmt.Println(event.Type)
		if event.What() == events.PoweredOff {
			break
		}
	}
	return nil
}

func remove(ctx context.Context, c *client.Client, web *api.Instance) error {
	onlyThis := events.DeletionRequest{Metadata: events.Preconditions{UID: web.Metadata.UID}}
	outcome, err := c.Delete(ctx, instances, web.Metadata.Name, onlyThis)
	if err != nil {
		return err
	}
	if _, err := c.Wait(ctx, client.GoalOf(outcome)); err != nil {
		return err
	}
	fmt.Println("deleted")
	return nil
}
