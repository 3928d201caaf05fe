package api

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/controller"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/internal/kafka"
	"github.com/rillog/rillog/internal/wire"
	"github.com/rillog/rillog/partition/topicconfig"
)

// askedEdit is an edit as both requests carry it, with a value that may be null.
type askedEdit struct {
	op    topicconfig.EditOp
	name  string
	value *string
}

// alterConfigs replaces all of a resource's own settings.
func (a Admin) alterConfigs(ctx context.Context, _ wire.Caller, req *kmsg.AlterConfigsRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, 0)
	defer cancel()
	resp := kmsg.NewPtrAlterConfigsResponse()
	resp.Version = req.Version
	resourceOf := func(r kmsg.AlterConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	}
	for asked, err := range eachOnce(req.Resources, resourceOf) {
		if err == nil {
			edits := make([]askedEdit, len(asked.Configs))
			for i, c := range asked.Configs {
				edits[i] = askedEdit{topicconfig.OpSet, c.Name, c.Value}
			}
			err = a.alter(ctx, resourceOf(asked), edits, controller.SettingsChange{Replace: true, ValidateOnly: req.ValidateOnly})
		}
		out := kmsg.AlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

// incrementalAlterConfigs keeps the settings that it does not name.
func (a Admin) incrementalAlterConfigs(ctx context.Context, _ wire.Caller, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	ctx, cancel := withControllerTimeout(ctx, 0)
	defer cancel()
	resp := kmsg.NewPtrIncrementalAlterConfigsResponse()
	resp.Version = req.Version
	resourceOf := func(r kmsg.IncrementalAlterConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	}
	for asked, err := range eachOnce(req.Resources, resourceOf) {
		if err == nil {
			edits := make([]askedEdit, len(asked.Configs))
			for i, c := range asked.Configs {
				edits[i] = askedEdit{topicconfig.EditOp(c.Op), c.Name, c.Value}
			}
			change := controller.SettingsChange{ValidateOnly: req.ValidateOnly}
			asked.UnknownTags.Each(func(tag uint32, _ []byte) { change.IfUnset = change.IfUnset || tag == kafka.IfUnsetTag })
			err = a.alter(ctx, resourceOf(asked), edits, change)
		}
		out := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		out.ErrorCode, out.ErrorMessage = errcode.Encode(err)
		resp.Resources = append(resp.Resources, out)
	}
	return resp
}

func (a Admin) alter(ctx context.Context, r configResource, edits []askedEdit, change controller.SettingsChange) error {
	if r.kind != kmsg.ConfigResourceTypeTopic && r.kind != kmsg.ConfigResourceTypeBroker {
		return noSettings(r.kind)
	}
	for _, e := range edits {
		edit := topicconfig.Edit{Op: e.op, Name: e.name}
		if e.value != nil {
			edit.Value = *e.value
		} else if e.op != topicconfig.OpDelete {
			return fmt.Errorf("%w: setting %q has no value", rillog.ErrInvalidRequest, e.name)
		}
		change.Edits = append(change.Edits, edit)
	}
	if r.kind == kmsg.ConfigResourceTypeBroker {
		return a.alterBroker(ctx, r.name, change)
	}
	change.Topic = r.name
	_, err := controller.OpAlterSettings.Call(ctx, a.Controller, change)
	return err
}
