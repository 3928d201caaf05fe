package api

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rillog/rillog"
	"github.com/rillog/rillog/internal/errcode"
	"github.com/rillog/rillog/partition/topicconfig"
)

func (r *adminRig) askSettings(version int16, kind kmsg.ConfigResourceType, name string, only ...string) kmsg.DescribeConfigsResponseResource {
	return askAdmin[*kmsg.DescribeConfigsResponse](r, version, &kmsg.DescribeConfigsRequest{IncludeSynonyms: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: only}}}).Resources[0]
}

func (r *adminRig) editSettings(version int16, kind kmsg.ConfigResourceType, name string, edits ...kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	got := askAdmin[*kmsg.IncrementalAlterConfigsResponse](r, version, &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kind, ResourceName: name, Configs: edits}}}).Resources[0]
	return errcode.Decode(got.ErrorCode, got.ErrorMessage)
}

type incrementalEdit = kmsg.IncrementalAlterConfigsRequestResourceConfig

func TestASettingShowsWhereItsValueComesFrom(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		r.createOrders()
		require.NoError(t, r.editSettings(1, kmsg.ConfigResourceTypeTopic, "orders", incrementalEdit{Name: "retention.ms", Value: new("5")}))
		assert.Equal(t, []describedSetting{{Name: "retention.ms", Value: new("5"), Source: kmsg.ConfigSourceDynamicTopicConfig, ConfigType: kmsg.ConfigTypeLong,
			ConfigSynonyms: []settingSynonym{
				{Name: "retention.ms", Value: new("5"), Source: kmsg.ConfigSourceDynamicTopicConfig},
				{Name: "log.retention.ms", Value: new("1000"), Source: kmsg.ConfigSourceStaticBrokerConfig},
				{Name: "log.retention.ms", Value: new("-1"), Source: kmsg.ConfigSourceDefaultConfig},
			}}}, r.askSettings(4, kmsg.ConfigResourceTypeTopic, "orders", "retention.ms", "no.such").Configs)
		for _, v := range r.versionsOf(kmsg.DescribeConfigs) {
			all := r.askSettings(v, kmsg.ConfigResourceTypeTopic, "orders").Configs
			require.Len(t, all, len(topicconfig.Settings))
			assert.True(t, all[0].IsDefault || all[0].Source == kmsg.ConfigSourceDefaultConfig)
		}
		assert.Equal(t, errcode.Of(rillog.ErrUnknownTopicOrPartition), r.askSettings(4, kmsg.ConfigResourceTypeTopic, "other").ErrorCode)
		assert.Equal(t, errcode.Of(rillog.ErrInvalidRequest), r.askSettings(4, kmsg.ConfigResourceTypeBrokerLogger, "7").ErrorCode)
	})
}

func TestMostOfABrokersSettingsAreDescribedButFixed(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		var described []string
		for _, s := range r.askSettings(4, kmsg.ConfigResourceTypeBroker, "7", "num.partitions", "log.retention.ms", "log.roll.ms").Configs {
			described = append(described, fmt.Sprint(s.Name, " ", *s.Value, " ", s.Source, " ", s.ReadOnly))
		}
		assert.Equal(t, []string{"log.retention.ms 1000 STATIC_BROKER_CONFIG true", "log.roll.ms 604800000 DEFAULT_CONFIG true", "num.partitions 2 STATIC_BROKER_CONFIG true"}, described)
		assert.Equal(t, kmsg.DescribeConfigsResponseResource{ResourceType: kmsg.ConfigResourceTypeBroker}, r.askSettings(4, kmsg.ConfigResourceTypeBroker, ""))
		assert.Equal(t, errcode.Of(rillog.ErrInvalidRequest), r.askSettings(4, kmsg.ConfigResourceTypeBroker, "8").ErrorCode)
		require.ErrorContains(t, r.editSettings(1, kmsg.ConfigResourceTypeBroker, "7", incrementalEdit{Name: "log.roll.ms", Value: new("5")}), "restart")
	})
}

func TestAlterReplacesAndIncrementalAlterKeeps(t *testing.T) {
	withAdmin(t, func(t *testing.T, r *adminRig) {
		r.createOrders()
		settings := func() map[string]string { return r.View.Image().Topic("orders").Settings }
		for _, v := range r.versionsOf(kmsg.AlterConfigs) {
			got := askAdmin[*kmsg.AlterConfigsResponse](r, v, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{
				{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.ms", Value: new("5")}}},
			}})
			require.Zero(t, got.Resources[0].ErrorCode)
			assert.Equal(t, map[string]string{"segment.ms": "5"}, settings())

			require.NoError(t, r.editSettings(v%2, kmsg.ConfigResourceTypeTopic, "orders",
				incrementalEdit{Name: "cleanup.policy", Op: kmsg.IncrementalAlterConfigOpAppend, Value: new("compact")},
				incrementalEdit{Name: "retention.ms", Op: kmsg.IncrementalAlterConfigOpDelete}))
			assert.Equal(t, map[string]string{"segment.ms": "5", "cleanup.policy": "delete,compact"}, settings())
			assert.True(t, r.replicas.configs["orders"].Compact)
		}
		err := r.editSettings(1, kmsg.ConfigResourceTypeTopic, "orders", incrementalEdit{Name: "segment.ms", Value: new("6")}, incrementalEdit{Name: "retention.ms"})
		require.ErrorIs(t, err, rillog.ErrInvalidRequest)
		assert.Equal(t, "5", settings()["segment.ms"])
	})
}
