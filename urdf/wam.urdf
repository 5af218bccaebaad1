<?xml version="1.0"?>
<!-- Barrett WAM, seven joints. Kinematics, limits and inertial data are Barrett's published figures.
     Speed and effort limits are software settings, not ratings. The shapes are approximate. -->
<robot name="wam">
  <material name="shell"><color rgba="0.82 0.84 0.87 1"/></material>
  <material name="accent"><color rgba="0.12 0.36 0.72 1"/></material>
  <material name="dark"><color rgba="0.2 0.21 0.24 1"/></material>
  <link name="base">
    <inertial>
      <origin xyz="0 0 0.08"/>
      <mass value="9.9706"/>
      <inertia ixx="0.1" iyy="0.1" izz="0.14" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.075" rpy="0 0 0"/>
      <geometry><box size="0.34 0.28 0.15"/></geometry>
      <material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.075" rpy="0 0 0"/>
      <geometry><box size="0.34 0.28 0.15"/></geometry>
    </collision>
  </link>

  <joint name="base_yaw_joint" type="revolute">
    <parent link="base"/>
    <child link="shoulder_yoke"/>
    <origin xyz="0 0 0.346" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.6" upper="2.6" effort="60" velocity="2.0"/>
  </joint>
  <link name="shoulder_yoke">
    <inertial>
      <origin xyz="-0.00443 -0.00066 -0.12189"/>
      <mass value="10.7677"/>
      <inertia ixx="0.13488033" iyy="0.0904633" izz="0.11328369" ixy="-0.00012485" ixz="0.00213041" iyz="-0.00068555"/>
    </inertial>
    <visual>
      <origin xyz="0 0 -0.155" rpy="0 0 0"/>
      <geometry><cylinder radius="0.12" length="0.07"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 -0.155" rpy="0 0 0"/>
      <geometry><cylinder radius="0.12" length="0.07"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 0.1 -0.04" rpy="0 0 0"/>
      <geometry><box size="0.12 0.03 0.18"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0.1 -0.04" rpy="0 0 0"/>
      <geometry><box size="0.12 0.03 0.18"/></geometry>
    </collision>
    <visual>
      <origin xyz="0 -0.1 -0.04" rpy="0 0 0"/>
      <geometry><box size="0.12 0.03 0.18"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 -0.1 -0.04" rpy="0 0 0"/>
      <geometry><box size="0.12 0.03 0.18"/></geometry>
    </collision>
  </link>

  <joint name="shoulder_pitch_joint" type="revolute">
    <parent link="shoulder_yoke"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0" rpy="-1.5707963268 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.0" upper="2.0" effort="60" velocity="2.0"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="-0.00237 -0.01542 0.03106"/>
      <mass value="3.8749"/>
      <inertia ixx="0.02140958" iyy="0.01558906" izz="0.01377875" ixy="-2.461e-05" ixz="0.00027172" iyz="0.0018192"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><cylinder radius="0.08" length="0.16"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><cylinder radius="0.08" length="0.16"/></geometry>
    </collision>
  </link>

  <joint name="shoulder_yaw_joint" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.8" upper="2.8" effort="45" velocity="2.0"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0.00674 3e-05 0.34249"/>
      <mass value="1.8023"/>
      <inertia ixx="0.05911077" iyy="0.05927043" izz="0.0032455" ixy="7.38e-06" ixz="0.00249612" iyz="1.767e-05"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.29" rpy="0 0 0"/>
      <geometry><cylinder radius="0.042" length="0.44"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.29" rpy="0 0 0"/>
      <geometry><cylinder radius="0.042" length="0.44"/></geometry>
    </collision>
    <visual>
      <origin xyz="0.02 0 0.52" rpy="0 0 0"/>
      <geometry><box size="0.08 0.07 0.07"/></geometry>
      <material name="shell"/>
    </visual>
  </link>

  <joint name="elbow_pitch_joint" type="revolute">
    <parent link="upper_arm"/>
    <child link="elbow"/>
    <origin xyz="0.045 0 0.55" rpy="-1.5707963268 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.9" upper="3.1" effort="28.8" velocity="2.0"/>
  </joint>
  <link name="elbow">
    <inertial>
      <origin xyz="-0.039466 -0.119277 6.8e-05"/>
      <mass value="2.17266"/>
      <inertia ixx="0.01067491" iyy="0.00282036" izz="0.01058659" ixy="0.00135557" ixz="4.503e-05" iyz="0.00011002"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><cylinder radius="0.048" length="0.1"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><cylinder radius="0.048" length="0.1"/></geometry>
    </collision>
    <visual>
      <origin xyz="-0.03 -0.035 0" rpy="0 0 0"/>
      <geometry><box size="0.07 0.07 0.06"/></geometry>
      <material name="shell"/>
    </visual>
  </link>

  <joint name="wrist_yaw_joint" type="revolute">
    <parent link="elbow"/>
    <child link="forearm"/>
    <origin xyz="-0.045 0 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-4.76" upper="1.24" effort="10" velocity="2.0"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="5.5e-05 0.001485 0.271137"/>
      <mass value="0.35656"/>
      <inertia ixx="0.00037112" iyy="0.00038209" izz="0.00019434" ixy="-3e-08" ixz="8e-08" iyz="1.613e-05"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.16" rpy="0 0 0"/>
      <geometry><cylinder radius="0.036" length="0.2"/></geometry>
      <material name="shell"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.16" rpy="0 0 0"/>
      <geometry><cylinder radius="0.036" length="0.2"/></geometry>
    </collision>
  </link>

  <joint name="wrist_pitch_joint" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.3" rpy="-1.5707963268 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.6" upper="1.6" effort="10" velocity="2.0"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="-5.9e-05 -0.024191 -0.016861"/>
      <mass value="0.40916"/>
      <inertia ixx="0.00054889" iyy="0.00045133" izz="0.00023846" ixy="1e-07" ixz="1.9e-07" iyz="4.43e-05"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><cylinder radius="0.036" length="0.08"/></geometry>
      <material name="accent"/>
    </visual>
    <collision>
      <origin xyz="0 0 0" rpy="0 0 0"/>
      <geometry><cylinder radius="0.036" length="0.08"/></geometry>
    </collision>
  </link>

  <joint name="palm_yaw_joint" type="revolute">
    <parent link="wrist"/>
    <child link="palm"/>
    <origin xyz="0 0 0" rpy="1.5707963268 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.0" upper="3.0" effort="2.6" velocity="2.0"/>
  </joint>
  <link name="palm">
    <inertial>
      <origin xyz="0.000148 7.3e-05 0.056648"/>
      <mass value="0.07548"/>
      <inertia ixx="3.911e-05" iyy="3.877e-05" izz="7.614e-05" ixy="1.9e-07" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.0475" rpy="0 0 0"/>
      <geometry><cylinder radius="0.034" length="0.025"/></geometry>
      <material name="dark"/>
    </visual>
    <collision>
      <origin xyz="0 0 0.0475" rpy="0 0 0"/>
      <geometry><cylinder radius="0.034" length="0.025"/></geometry>
    </collision>
  </link>

  <joint name="tool_joint" type="fixed">
    <parent link="palm"/>
    <child link="tool"/>
    <origin xyz="0 0 0.06" rpy="0 0 0"/>
  </joint>
  <link name="tool"/>
</robot>
