package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// describeCommand lists what scripts and probes can rely on, a line for each.
func describeCommand(root string) (lines []string, err error) {
	dir, err := os.MkdirTemp("", "apicheck")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	binary := filepath.Join(dir, "rillog.exe")
	if out, err := exec.Command("go", "build", "-C", root, "-o", binary, "./cmd/rillog").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the command: %w\n%s", err, out)
	}
	for queue := []string{"rillog"}; len(queue) > 0; queue = queue[1:] {
		help, err := exec.Command(binary, append(strings.Fields(queue[0])[1:], "--help")...).Output()
		if err != nil {
			return nil, fmt.Errorf("%s --help: %w", queue[0], err)
		}
		offered, below := parseHelp(queue[0], string(help))
		lines, queue = append(lines, offered...), append(queue, below...)
	}
	unlisted, err := scanSource(filepath.Join(root, "cmd", "rillog"))
	return slices.Compact(slices.Sorted(slices.Values(append(lines, unlisted...)))), err
}

var (
	flagLine = regexp.MustCompile(`^  (?:(-\w),|   ) (--[\w.-]+)( \S)?`)
	verbs    = regexp.MustCompile(` [a-z-]+(\|[a-z-]+)+`)
)

// parseHelp reads cobra's help for a command's flags and verbs, and the commands below it.
func parseHelp(command, help string) (offered, below []string) {
	offered, section := []string{command}, ""
	for line := range strings.Lines(help) {
		words := strings.Fields(line)
		switch flag := flagLine.FindStringSubmatch(line); {
		case len(words) == 0:
		case line[0] != ' ':
			section = strings.TrimSpace(line)
		case section == "Usage:":
			for _, verb := range strings.FieldsFunc(verbs.FindString(line), func(r rune) bool { return r == ' ' || r == '|' }) {
				offered = append(offered, command+" "+verb)
			}
		case section == "Available Commands:" && words[0] != "help" && words[0] != "completion":
			below = append(below, command+" "+words[0])
		case strings.HasSuffix(section, "Flags:") && flag != nil && flag[2] != "--help":
			value := ""
			if flag[3] != "" {
				value = " VALUE"
			}
			if offered = append(offered, command+" "+flag[2]+value); flag[1] != "" {
				offered = append(offered, command+" "+flag[1]+value)
			}
		}
	}
	return offered, below
}

// scanSource finds what the help leaves out: HTTP routes, and the other spellings of flags.
func scanSource(dir string) (lines []string, err error) {
	names, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	note := func(prefix string, texts ...ast.Expr) {
		for _, text := range texts {
			if literal, ok := text.(*ast.BasicLit); ok {
				lines = append(lines, prefix+strings.Trim(literal.Value, "\"`"))
			}
		}
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		function := ""
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				function = node.Name.Name
			case *ast.CaseClause:
				if function == "otherSpellings" {
					note("spelling --", node.List...)
				}
			case *ast.CallExpr:
				if method, ok := node.Fun.(*ast.SelectorExpr); ok && strings.HasPrefix(method.Sel.Name, "Handle") && len(node.Args) == 2 {
					note("route ", node.Args[0])
				}
			}
		}
	}
	return lines, nil
}

func compareLines(recorded, present []string) (changes []change) {
	for _, line := range recorded {
		if !slices.Contains(present, line) {
			changes = append(changes, change{line + ": removed", true})
		}
	}
	for _, line := range present {
		if !slices.Contains(recorded, line) {
			changes = append(changes, change{line + ": added", false})
		}
	}
	return changes
}
