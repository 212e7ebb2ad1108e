"""The steps that suit a converted graph to what MindSpore Lite on a phone runs rightly."""
