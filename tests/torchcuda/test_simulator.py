import pytest


@pytest.mark.slow
@pytest.mark.parametrize("environment", ["torch", "torch-old"])
def test_a_simulated_card_trains_as_the_cpu_does(lab, environment):
    _, script = lab.job("""
        import copy, torch
        from torch import nn

        def train(model, x):
            for _ in range(3):
                model(x).square().mean().backward()
                with torch.no_grad():
                    for weight in model.parameters():
                        weight -= 0.1 * weight.grad
            return [each.cpu() for each in model.state_dict().values()]

        model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.MaxPool2d(2), nn.Linear(7, 2))
        x = torch.randn(4, 3, 16, 16)
        torch.testing.assert_close(train(copy.deepcopy(model).cuda(), x.cuda()), train(model, x))
        print("the same")
        x + x.cuda()
    """)
    result = lab.finish(lab.spawn([lab.cuda("100", environment=environment), script]))
    assert result.out == "the same\n", result.err
    assert "same device" in result.err
