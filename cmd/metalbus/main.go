// Command metalbus runs Metalbus's services, and is its client.
package main

import (
	"os"

	"github.com/metalbus/metalbus/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
